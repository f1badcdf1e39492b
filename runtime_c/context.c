/* Opens and closes contexts: chooses the target, and owns what its runs reuse. */
#include "context.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_THREADS = 1024 };

static aotc_status check_options(const aotc_model_info *info, const aotc_options *options) {
    if (options->threads < 0 || options->threads > MOST_THREADS)
        return aotc_fail(AOTC_INVALID_ARGUMENT, "threads is %d, outside 0 (for every core) to %d",
                         options->threads, MOST_THREADS);
    if (options->device < 0) return aotc_fail(AOTC_INVALID_ARGUMENT, "the device's number is negative");
    if (!options->target) return AOTC_OK;
    for (int32_t i = 0; i < info->target_count; i++)
        if (!strcmp(options->target, info->targets[i])) return AOTC_OK;
    aotc_fail(AOTC_INVALID_ARGUMENT, "this bundle has no target \"%s\"\n  It has", options->target);
    for (int32_t i = 0; i < info->target_count; i++) aotc_append("%s %s", i ? "," : "", info->targets[i]);
    aotc_append(".");
    return AOTC_INVALID_ARGUMENT;
}

static aotc_status open_program(aotc_context *context, const aotc_program *program,
                                const aotc_options *options) {
    context->program = program, context->backend = program->backend;
    context->info.target = program->target, context->info.device = -1;
    aotc_status status = context->backend->open(context, options);
    if (status) {
        context->backend->close(context);
        context->backend = NULL;
    }
    return status;
}

static aotc_status choose_program(aotc_context *context, const aotc_options *options) {
    const aotc_model *model = context->model;
    for (int32_t i = 0; i < model->info.target_count; i++) {
        const aotc_program *program = &model->programs[i];
        if (options->target && strcmp(options->target, program->target)) continue;
        aotc_status status = open_program(context, program, options);
        bool another_may_do = status == AOTC_UNAVAILABLE || status == AOTC_DEVICE_ERROR ||
                              status == AOTC_DEVICE_OUT_OF_MEMORY || status == AOTC_DEVICE_LOST;
        if (!another_may_do || options->target || model->info.target_count == 1) return status;
        size_t used = strlen(context->skipped);
        aotc_format(context->skipped + used, sizeof context->skipped - used, "%s%s: %s", used ? "\n" : "",
                    program->target, aotc_message());
    }
    return aotc_fail(AOTC_UNAVAILABLE, "this machine can run none of the bundle's targets\n%s",
                     context->skipped);
}

static aotc_status make_tables(aotc_context *context) {
    size_t inputs = (size_t)context->model->info.input_count;
    size_t outputs = (size_t)context->model->info.output_count;
    size_t blocks = (size_t)context->program->block_count;
    size_t states = (size_t)context->model->info.state_count;
    size_t bytes = outputs * sizeof(aotc_slot) + states * (sizeof(aotc_state) + sizeof(aotc_shape)) +
                   (blocks + inputs) * sizeof(aotc_block) + inputs * sizeof(void *);
    context->slots = calloc(1, bytes + 1);
    if (!context->slots) return aotc_out_of_memory(bytes);
    context->states = (aotc_state *)(context->slots + outputs);
    context->run.state_shapes = context->state_shapes = (aotc_shape *)(context->states + states);
    context->blocks = (aotc_block *)(context->state_shapes + states);
    context->input_blocks = context->blocks + blocks;
    context->run.input_data = context->input_data = (void **)(context->input_blocks + inputs);
    return AOTC_OK;
}

static aotc_status set_up(aotc_context *context, const aotc_options *options) {
    context->info.skipped = context->skipped;
    context->info.threads = options->threads ? options->threads : aotc_usable_cores();
    AOTC_TRY(aotc_weights_open(context, options->weights_path));
    AOTC_TRY(choose_program(context, options));
    return make_tables(context);
}

aotc_status aotc_context_open(const aotc_model *model, const aotc_options *options, aotc_context **result) {
    static const aotc_options defaults;
    if (!result) return aotc_fail(AOTC_INVALID_ARGUMENT, "the place for the context is NULL");
    *result = NULL;
    if (!options) options = &defaults;
    AOTC_TRY(check_options(&model->info, options));

    aotc_context *context = calloc(1, sizeof *context);
    if (!context) return aotc_out_of_memory(sizeof *context);
    context->model = model;
    context->forks = aotc_fork_count();
    aotc_monitor_init(&context->lock);
    aotc_status status = set_up(context, options);
    if (status)
        aotc_context_close(context);
    else
        *result = context;
    return status;
}

const aotc_context_info *aotc_context_describe(const aotc_context *context) {
    return context ? &context->info : NULL;
}

/* In the child of a fork, the lock may be held by a thread that no longer exists. */
static void renew_lock(aotc_context *context) {
    aotc_lock(aotc_global_lock());
    if (context->forks != aotc_fork_count()) {
        aotc_monitor_init(&context->lock);
        context->forks = aotc_fork_count();
    }
    aotc_unlock(aotc_global_lock());
}

void aotc_context_lock(aotc_context *context, const aotc_tensor *inputs, aotc_tensor *outputs,
                       const aotc_run_options *options) {
    static const aotc_run_options defaults;
    if (context->forks != aotc_fork_count()) renew_lock(context);
    aotc_lock(&context->lock);
    context->run.inputs = inputs, context->outputs = outputs;
    context->options = options ? options : &defaults;
}

void aotc_context_reset(aotc_context *context) {
    if (!context) return;
    aotc_context_lock(context, NULL, NULL, NULL);
    aotc_states_reset(context);
    aotc_unlock(&context->lock);
}

static void release_blocks(aotc_context *context) {
    const aotc_backend *backend = context->backend;
    if (backend->enter(context)) return; /* the device is out of reach, and its memory with it */
    for (int32_t i = 0; i < context->program->block_count + context->model->info.input_count; i++)
        backend->release(context, context->blocks[i].data);
    for (int32_t i = 0; i < context->model->info.output_count; i++)
        backend->release(context, context->slots[i].on_device.data);
    for (int32_t i = 0; i < context->model->info.state_count; i++) {
        backend->release(context, context->states[i].now.data);
        backend->release(context, context->states[i].next.data);
    }
    backend->leave(context);
}

void aotc_context_close(aotc_context *context) {
    if (!context) return;
    if (context->slots) release_blocks(context);
    if (context->backend) context->backend->close(context);
    aotc_outputs_close(context);
    aotc_weights_close(context);
    if (context->forks == aotc_fork_count()) aotc_monitor_destroy(&context->lock);
    free(context->slots);
    free(context);
}
