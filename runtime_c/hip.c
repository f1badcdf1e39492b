/* The backend for AMD GPUs. */
#include <stdlib.h>
#include <string.h>

#include "context.h"
#include "hip_driver.h"

enum { MOST_CARDS = 64 };

/* A program's kernels and weights on one card, which all its contexts there share. */
typedef struct resident {
    struct resident *next;
    const aotc_program *program;
    void *library;
    int device, users;
    unsigned forks;
    unsigned char *renamed_code;
    void *module;
    void **weights;
    void *kernels[];
} resident;

static resident *residents; /* under the global lock */

typedef struct {
    aotc_context *context;
    int wanted_device; /* -1 for the best */
    aotc_hip hip;
    resident *shared;
    void *stream;
    int callers_device;
    bool has_work;
} hip_state;

static aotc_status enter_device(hip_state *state, int device) {
    AOTC_TRY(HIP_CALL(&state->hip, hipGetDevice, &state->callers_device));
    return HIP_CALL(&state->hip, hipSetDevice, device);
}

static void leave_device(hip_state *state) { state->hip.hipSetDevice(state->callers_device); }

/* Under HSA_OVERRIDE_GFX_VERSION=10.3.0 every RDNA2 card calls itself gfx1030, and refuses code that is
   marked for itself, though the instructions are the same. The mark is the low byte of ELF's e_flags. */
static aotc_status load_as_gfx1030(const aotc_hip *hip, resident *shared) {
    enum { E_FLAGS = 48, GFX1030 = 0x36 };
    const aotc_program *program = shared->program;
    if (strncmp(program->target, "gfx103", 6) || program->code[E_FLAGS] == GFX1030) return AOTC_UNAVAILABLE;
    if (!(shared->renamed_code = malloc(program->code_bytes))) return aotc_out_of_memory(program->code_bytes);
    memcpy(shared->renamed_code, program->code, program->code_bytes);
    shared->renamed_code[E_FLAGS] = GFX1030;
    return hip->hipModuleLoadData(&shared->module, shared->renamed_code) ? AOTC_UNAVAILABLE : AOTC_OK;
}

/* Fails with AOTC_UNAVAILABLE, and the driver's message, where the card does not take the code. */
static aotc_status load_code(const aotc_hip *hip, resident *shared) {
    aotc_status status = HIP_CALL(hip, hipModuleLoadData, &shared->module, shared->program->code);
    if (status == AOTC_DEVICE_ERROR) status = load_as_gfx1030(hip, shared);
    if (status) shared->module = NULL;
    return status;
}

static aotc_status move_in(const hip_state *state, resident *shared) {
    const aotc_hip *hip = &state->hip;
    const aotc_program *program = shared->program;
    if (program->code_bytes) AOTC_TRY(load_code(hip, shared));
    for (int32_t i = 0; i < program->kernel_count; i++)
        AOTC_TRY(HIP_CALL(hip, hipModuleGetFunction, &shared->kernels[i], shared->module,
                          program->kernels[i]));
    for (int32_t i = 0; i < program->weight_count; i++) {
        aotc_extent weight = program->weights[i];
        AOTC_TRY(HIP_CALL(hip, hipMalloc, &shared->weights[i], weight.bytes ? weight.bytes : 1));
        if (weight.bytes)
            AOTC_TRY(HIP_CALL(hip, hipMemcpyHtoD, shared->weights[i], state->context->weights + weight.offset,
                              weight.bytes));
    }
    return AOTC_OK;
}

/* Without `hip`, the card is out of reach, and only the host's memory is freed. */
static void move_out(const aotc_hip *hip, resident *shared) {
    for (int32_t i = 0; hip && i < shared->program->weight_count; i++) hip->hipFree(shared->weights[i]);
    if (hip && shared->module) hip->hipModuleUnload(shared->module);
    free(shared->renamed_code);
    free(shared);
}

static aotc_status share_or_move_in(hip_state *state, int device) {
    const aotc_program *program = state->context->program;
    resident *shared = residents;
    while (shared && !(shared->program == program && shared->library == state->hip.library &&
                       shared->device == device && shared->forks == aotc_fork_count()))
        shared = shared->next;
    if (!shared) {
        size_t pointers = (size_t)(program->kernel_count + program->weight_count);
        size_t bytes = sizeof *shared + pointers * sizeof(void *);
        if (!(shared = calloc(1, bytes))) return aotc_out_of_memory(bytes);
        *shared = (resident){residents, program, state->hip.library, device, .forks = aotc_fork_count(),
                             .weights = shared->kernels + program->kernel_count};
        aotc_status status = move_in(state, shared);
        if (status) {
            move_out(&state->hip, shared);
            return status;
        }
        residents = shared;
    }
    shared->users++;
    state->shared = shared;
    return AOTC_OK;
}

static aotc_status open_on_device(hip_state *state, int device) {
    aotc_context *context = state->context;
    aotc_lock(aotc_global_lock());
    aotc_status status = share_or_move_in(state, device);
    aotc_unlock(aotc_global_lock());
    AOTC_TRY(status);
    context->info.device = device;
    context->run.weights = state->shared->weights;
    AOTC_TRY(HIP_CALL(&state->hip, hipStreamCreate, &state->stream));
    return HIP_CALL(&state->hip, hipMalloc, (void **)&context->run.fault, sizeof(int32_t));
}

static aotc_status refuse_cards(const hip_state *state, int count) {
    char last_refusal[256] = {0};
    strncpy(last_refusal, aotc_message(), sizeof last_refusal - 1);
    aotc_fail(AOTC_UNAVAILABLE, "this bundle was built for another card, %s:",
              state->context->program->target);
    for (int device = 0; device < count; device++) {
        if (state->wanted_device >= 0 && device != state->wanted_device) continue;
        aotc_append("%s card %d is ", state->wanted_device < 0 && device ? "," : "", device);
        aotc_hip_append_card(&state->hip, device);
    }
    aotc_append("\n  Build it with the --target that `aotc targets` shows for your card.\n  (%s)",
                last_refusal);
    return AOTC_UNAVAILABLE;
}

/* Only loading the code tells whether a card takes it, so this tries them from the largest down. */
static aotc_status choose_device(void *argument) {
    hip_state *state = argument;
    const aotc_hip *hip = &state->hip;
    int count = 0, units[MOST_CARDS];
    int error = hip->hipGetDeviceCount(&count);
    if (error == HIP_NO_DEVICE || (!error && count == 0)) return aotc_explain_no_amd_card();
    AOTC_TRY(aotc_hip_status(hip, "hipGetDeviceCount", error));
    if (count > MOST_CARDS) count = MOST_CARDS;
    if (state->wanted_device >= count)
        return aotc_fail(AOTC_INVALID_ARGUMENT, "there is no card %d: this machine's are numbered 0 to %d",
                         state->wanted_device, count - 1);

    for (int device = 0; device < count; device++) {
        units[device] = device == state->wanted_device ? 0 : -1; /* -1: not to be tried */
        if (state->wanted_device < 0)
            AOTC_TRY(HIP_CALL(hip, hipDeviceGetAttribute, &units[device], HIP_COMPUTE_UNITS, device));
    }
    for (;;) {
        int best = 0;
        for (int device = 1; device < count; device++)
            if (units[device] > units[best]) best = device;
        if (units[best] < 0) return refuse_cards(state, count);
        units[best] = -1;
        AOTC_TRY(enter_device(state, best));
        aotc_status status = open_on_device(state, best);
        leave_device(state);
        if (status != AOTC_UNAVAILABLE) return status;
    }
}

static aotc_status hip_open(aotc_context *context, const aotc_options *options) {
    hip_state *state = context->device = calloc(1, sizeof *state);
    if (!state) return aotc_out_of_memory(sizeof *state);
    state->context = context, state->wanted_device = options->device - 1;
    context->run.fault = NULL;
    return aotc_hip_search(options->driver_path, &state->hip, choose_device, state);
}

static aotc_status hip_enter(aotc_context *context) {
    hip_state *state = context->device;
    if (state->shared->forks != aotc_fork_count())
        return aotc_fail(AOTC_DEVICE_ERROR, "a GPU context cannot be used in the child of a fork\n"
                                            "  Fork first, and open the model in the child.");
    return enter_device(state, state->shared->device);
}

static aotc_status hip_wait(aotc_context *context) {
    hip_state *state = context->device;
    state->has_work = false;
    return HIP_CALL(&state->hip, hipStreamSynchronize, state->stream);
}

/* For where a failure is either being reported already, or will be by the next call. */
static void drain(hip_state *state) {
    if (state->has_work) state->hip.hipStreamSynchronize(state->stream);
    state->has_work = false;
}

static void hip_leave(aotc_context *context) {
    drain(context->device); /* a run that failed may have left copies to and from the caller's memory */
    leave_device(context->device);
}

static void stop_sharing(const aotc_hip *hip, resident *shared) {
    aotc_lock(aotc_global_lock());
    if (--shared->users == 0) {
        resident **link = &residents;
        while (*link != shared) link = &(*link)->next;
        *link = shared->next;
        move_out(hip, shared);
    }
    aotc_unlock(aotc_global_lock());
}

static void hip_close(aotc_context *context) {
    hip_state *state = context->device;
    if (state && state->shared) {
        const aotc_hip *hip = hip_enter(context) ? NULL : &state->hip;
        if (hip && state->stream) hip->hipStreamDestroy(state->stream);
        if (hip) hip->hipFree(context->run.fault);
        stop_sharing(hip, state->shared);
        if (hip) leave_device(state);
    }
    free(state);
    context->device = NULL;
}

static aotc_status hip_allocate(aotc_context *context, uint64_t bytes, void **memory) {
    hip_state *state = context->device;
    return HIP_CALL(&state->hip, hipMalloc, memory, bytes ? bytes : 1);
}

static void hip_release(aotc_context *context, void *memory) {
    hip_state *state = context->device;
    if (!memory) return;
    drain(state);
    state->hip.hipFree(memory);
}

static aotc_status hip_copy(aotc_context *context, void *to, const void *from, size_t bytes,
                            aotc_direction way) {
    hip_state *state = context->device;
    const aotc_hip *hip = &state->hip;
    state->has_work = true;
    if (way == AOTC_TO_DEVICE) return HIP_CALL(hip, hipMemcpyHtoDAsync, to, from, bytes, state->stream);
    if (way == AOTC_TO_HOST) return HIP_CALL(hip, hipMemcpyDtoHAsync, to, from, bytes, state->stream);
    return HIP_CALL(hip, hipMemcpyDtoDAsync, to, from, bytes, state->stream);
}

static aotc_status hip_launch(aotc_context *context, int32_t kernel, int64_t groups, int32_t threads,
                              int32_t count, const aotc_arg *args) {
    hip_state *state = context->device;
    if (groups > UINT32_MAX / (uint32_t)threads)
        return aotc_fail(AOTC_INVALID_INPUT,
                         "kernel %s would need more threads than a launch has\n  Use smaller inputs.",
                         context->program->kernels[kernel]);
    void *addresses[count + 1];
    for (int32_t i = 0; i < count; i++) addresses[i] = (void *)&args[i];
    state->has_work = true;
    return HIP_CALL(&state->hip, hipModuleLaunchKernel, state->shared->kernels[kernel], (unsigned)groups, 1,
                    1, (unsigned)threads, 1, 1, 0, state->stream, addresses, NULL);
}

const aotc_backend aotc_hip_backend = {
    .open = hip_open,
    .close = hip_close,
    .enter = hip_enter,
    .leave = hip_leave,
    .allocate = hip_allocate,
    .release = hip_release,
    .copy = hip_copy,
    .launch = hip_launch,
    .wait = hip_wait,
};
