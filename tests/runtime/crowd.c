/* crowd INPUTS OUTPUTS THREADS: runs a bundle named `model`, and then has that many threads repeat the run, each in
   a context of its own and in one that they share. */
#undef NDEBUG
#include <assert.h>
#include <pthread.h>
#include <string.h>

#include "model.h"

#include "tensor_files.h"

static aotc_tensor inputs[MOST_TENSORS], expected[MOST_TENSORS];

static model_context *open_model(void) {
    model_context *context;
    assert(model_open(&(aotc_options){.threads = 2}, &context) == AOTC_OK);
    return context;
}

/* Into buffers of exactly the right size, so that a sanitizer sees any write past one. */
static void repeat(model_context *context) {
    aotc_tensor outputs[MODEL_OUTPUT_COUNT];
    for (int i = 0; i < MODEL_OUTPUT_COUNT; i++) outputs[i] = expected[i], outputs[i].data = malloc(expected[i].nbytes);
    assert(model_run(context, inputs, outputs) == AOTC_OK);
    for (int i = 0; i < MODEL_OUTPUT_COUNT; i++) {
        assert(!memcmp(outputs[i].data, expected[i].data, expected[i].nbytes));
        free(outputs[i].data);
    }
}

static void *take_part(void *shared) {
    model_context *own = open_model();
    repeat(own), repeat(shared);
    model_close(own);
    return NULL;
}

int main(int count, char **arguments) {
    assert(count == 4);
    read_tensors(arguments[1], inputs);
    model_context *shared = open_model();
    if (model_run(shared, inputs, expected)) return fputs(model_error(), stderr), 1;
    write_tensors(arguments[2], expected, MODEL_OUTPUT_COUNT);
    int threads = atoi(arguments[3]);
    pthread_t crowd[8];
    for (int i = 0; i < threads; i++) assert(!pthread_create(&crowd[i], NULL, take_part, shared));
    for (int i = 0; i < threads; i++) pthread_join(crowd[i], NULL);
    model_close(shared);
}
