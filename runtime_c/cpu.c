/* The backend whose device is the host. */
#include <stdlib.h>
#include <string.h>

#include "context.h"
#include "pool.h"
#include "processor.h"

typedef struct {
    int32_t fault;
    void *weights[];
} cpu_state;

static aotc_status cpu_open(aotc_context *context, const aotc_options *options) {
    (void)options;
    const aotc_program *program = context->program;
    AOTC_TRY(aotc_check_features(program));
    size_t bytes = sizeof(cpu_state) + (size_t)program->weight_count * sizeof(void *);
    cpu_state *state = context->device = calloc(1, bytes);
    if (!state) return aotc_out_of_memory(bytes);
    for (int32_t i = 0; i < program->weight_count; i++)
        state->weights[i] = (void *)(context->weights + program->weights[i].offset);
    aotc_prefer_huge_pages(context->weights, context->model->weight_bytes);
    context->run.weights = state->weights, context->run.fault = &state->fault;
    return aotc_pool_open(context->info.threads, &context->pool);
}

static void cpu_close(aotc_context *context) {
    aotc_pool_close(context->pool);
    free(context->device);
    context->pool = NULL, context->device = NULL;
}

static aotc_status cpu_enter(aotc_context *context) { return aotc_pool_start(context->pool); }

static void cpu_leave(aotc_context *context) { (void)context; }

static aotc_status cpu_allocate(aotc_context *context, uint64_t bytes, void **memory) {
    (void)context;
    return (*memory = aotc_allocate(bytes)) ? AOTC_OK : aotc_out_of_memory(bytes);
}

static void cpu_release(aotc_context *context, void *memory) {
    (void)context;
    aotc_free(memory);
}

static aotc_status cpu_copy(aotc_context *context, void *to, const void *from, size_t bytes,
                            aotc_direction way) {
    (void)context, (void)way;
    memmove(to, from, bytes);
    return AOTC_OK;
}

static aotc_status cpu_wait(aotc_context *context) {
    (void)context;
    return AOTC_OK;
}

const aotc_backend aotc_cpu_backend = {
    .is_host = true,
    .open = cpu_open,
    .close = cpu_close,
    .enter = cpu_enter,
    .leave = cpu_leave,
    .allocate = cpu_allocate,
    .release = cpu_release,
    .copy = cpu_copy,
    .wait = cpu_wait,
};
