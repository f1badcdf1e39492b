/* Prepares the decoder, and then runs it where an allocation or a system call would end the process. */
#undef NDEBUG
#include <assert.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "counted_memory.h"
#include "decoder.h"

enum { LONGEST = 300, WORDS = 50 };

static int64_t token, position, mask[LONGEST];

static void describe_step(aotc_tensor *inputs, int64_t past) {
    token = past % WORDS, position = past;
    inputs[0] = (aotc_tensor){&token, sizeof token, AOTC_INT64, 2, {1, 1}};
    inputs[1] = (aotc_tensor){mask, sizeof mask, AOTC_INT64, 2, {1, past + 1}};
    inputs[2] = (aotc_tensor){&position, sizeof position, AOTC_INT64, 2, {1, 1}};
}

static float step(decoder_context *context, int64_t past) {
    aotc_tensor inputs[3], logits = {0};
    describe_step(inputs, past);
    assert(decoder_run(context, inputs, &logits) == AOTC_OK);
    return *(float *)logits.data;
}

static void forbid_system_calls(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL),
    };
    assert(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    assert(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}));
}

int main(void) {
    for (int i = 0; i < LONGEST; i++) mask[i] = 1;
    decoder_context *plain, *prepared;
    assert(!decoder_open(&(aotc_options){.threads = 1}, &plain));
    assert(!decoder_open(&(aotc_options){.threads = 1}, &prepared));
    float expected[LONGEST];
    for (int past = 0; past < LONGEST; past++) expected[past] = step(plain, past);

    /* In the middle of a stream, which it must not disturb, and from shapes alone. */
    assert(step(prepared, 0) == expected[0]);
    aotc_tensor inputs[3], logits = {0};
    describe_step(inputs, LONGEST - 1);
    for (int i = 0; i < 3; i++) inputs[i].data = NULL, inputs[i].nbytes = 0;
    assert(decoder_prepare_at(prepared, inputs, &logits, LONGEST - 1) == AOTC_OK);
    assert(!logits.data && logits.rank == 3 && logits.shape[2] == WORDS && logits.nbytes == WORDS * 4);
    assert(decoder_prepare_at(prepared, inputs, NULL, -1) == AOTC_INVALID_ARGUMENT);
    inputs[0].rank = 1;
    assert(decoder_prepare(prepared, inputs, NULL) == AOTC_INVALID_INPUT && strstr(decoder_error(), "input_ids"));

    int before = requests;
    forbid_system_calls();
    for (int past = 1; past < LONGEST; past++) assert(step(prepared, past) == expected[past]);
    decoder_reset(prepared);
    for (int past = 0; past < LONGEST; past++) assert(step(prepared, past) == expected[past]);
    _exit(requests != before);
}
