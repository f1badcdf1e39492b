/* Makes each of the affine bundle's allocations and thread starts fail in turn, by standing in for them. */
#define _GNU_SOURCE
#undef NDEBUG
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>

#include "affine.h"
#include "counted_memory.h"

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*function)(void *), void *arg) {
    __typeof__(pthread_create) *real = dlsym(RTLD_NEXT, "pthread_create");
    return refuse() ? EAGAIN : real(thread, attributes, function, arg);
}

static float x[3000];
static int64_t indices[1];
static const aotc_tensor inputs[] = {{x, sizeof x, AOTC_FLOAT32, 2, {1000, 3}},
                                     {indices, sizeof indices, AOTC_INT64, 1, {1}}};

static void use_model(void) {
    affine_context *context;
    aotc_tensor outputs[2] = {0};
    aotc_status status = affine_open(&(aotc_options){.threads = 3}, &context);
    if (status) {
        assert((status == AOTC_OUT_OF_MEMORY || status == AOTC_SYSTEM_ERROR) && *affine_error() && !context);
        return;
    }
    status = affine_prepare(context, inputs, NULL);
    assert(status == AOTC_OK || status == AOTC_OUT_OF_MEMORY);
    for (int good_runs = 0; good_runs < 2;) { /* one for each of an output's two buffers */
        status = affine_run(context, inputs, outputs);
        assert(status == AOTC_OK || status == AOTC_OUT_OF_MEMORY);
        good_runs += status == AOTC_OK;
    }
    int before = requests;
    for (int i = 0; i < 3; i++) assert(affine_run(context, inputs, outputs) == AOTC_OK);
    assert(requests == before && ((float *)outputs[0].data)[2999] == 30);
    affine_close(context);
}

int main(void) {
    use_model(); /* the C library keeps some memory from the first threads */
    affine_run(NULL, NULL, NULL); /* and a thread its last message */
    int at_rest = live;
    do {
        doomed++, requests = 0;
        use_model();
        assert(live == at_rest);
    } while (requests >= doomed);
    assert(doomed > 10);
}
