/* One run of a model, and the services of program.h. */
#include "context.h"
#include "processor.h"

static aotc_context *context_of(aotc_run *run) { return (aotc_context *)run; }

static aotc_status transfer(aotc_context *context, void *to, const void *from, int64_t bytes,
                            aotc_direction way) {
    return bytes > 0 && to != from ? context->backend->copy(context, to, from, (size_t)bytes, way) : AOTC_OK;
}

static aotc_status grow_block(aotc_context *context, aotc_block *block, uint64_t bytes, int64_t keep) {
    const aotc_backend *backend = context->backend;
    if (block->data && block->capacity >= bytes) return AOTC_OK;
    aotc_block old = *block, fresh = {NULL, aotc_grown(block, bytes)};
    if (keep > (int64_t)old.capacity) keep = (int64_t)old.capacity;
    *block = (aotc_block){0};
    if (keep <= 0) {
        backend->release(context, old.data); /* first, so that the two need not fit at once */
        old.data = NULL;
    }
    aotc_status status = backend->allocate(context, fresh.capacity, &fresh.data);
    if (status && fresh.capacity > bytes) /* room to grow is only a wish */
        status = backend->allocate(context, fresh.capacity = bytes, &fresh.data);
    if (!status) {
        *block = fresh;
        status = transfer(context, fresh.data, old.data, keep, AOTC_ON_DEVICE);
    }
    backend->release(context, old.data);
    return status;
}

/* Waits for the work so far, and reports the fault that a kernel stored, if one did. */
static aotc_status settle(aotc_context *context) {
    const aotc_program *program = context->program;
    int32_t fault = 0;
    if (program->fault_count)
        AOTC_TRY(transfer(context, &fault, context->run.fault, sizeof fault, AOTC_TO_HOST));
    AOTC_TRY(context->backend->wait(context));
    if (!fault) return AOTC_OK;
    if (fault < 0 || fault > program->fault_count)
        return aotc_fail(AOTC_DEVICE_ERROR, "a kernel reported fault %d, which does not exist", fault);
    return aotc_fail(AOTC_INVALID_INPUT, "%s", program->faults[fault - 1]);
}

aotc_status aotc_reserve(aotc_run *run, int32_t block, int64_t bytes, int64_t keep, void **address) {
    aotc_context *context = context_of(run);
    if (bytes < 0) return aotc_fail(AOTC_INVALID_INPUT, "these inputs give a tensor an impossible size");
    AOTC_TRY(grow_block(context, &context->blocks[block], (uint64_t)bytes, keep));
    *address = context->blocks[block].data;
    return AOTC_OK;
}

aotc_status aotc_output(aotc_run *run, int32_t output, int32_t rank, const int64_t *shape, void **address) {
    aotc_context *context = context_of(run);
    aotc_slot *slot = &context->slots[output];
    AOTC_TRY(aotc_outputs_place(context, output, rank, shape));
    if (!context->backend->is_host) AOTC_TRY(grow_block(context, &slot->on_device, slot->result.nbytes, 0));
    *address = context->backend->is_host ? slot->result.data : slot->on_device.data;
    return AOTC_OK;
}

aotc_status aotc_copy(aotc_run *run, void *to, const void *from, int64_t bytes) {
    return transfer(context_of(run), to, from, bytes, AOTC_ON_DEVICE);
}

aotc_status aotc_read(aotc_run *run, void *to, const void *from, int64_t bytes) {
    AOTC_TRY(transfer(context_of(run), to, from, bytes, AOTC_TO_HOST));
    return settle(context_of(run));
}

aotc_status aotc_call(aotc_run *run, int32_t step, aotc_kernel *kernel, const aotc_arg *args) {
    aotc_context *context = context_of(run);
    int64_t *times = context->options->step_nanoseconds;
    if (!times) return kernel(context->pool, args);
    int64_t start = aotc_nanoseconds();
    aotc_status status = kernel(context->pool, args);
    times[step] += aotc_nanoseconds() - start;
    return status;
}

aotc_status aotc_launch(aotc_run *run, int32_t step, int32_t kernel, int64_t groups, int32_t threads,
                        int32_t count, const aotc_arg *args) {
    aotc_context *context = context_of(run);
    const aotc_backend *backend = context->backend;
    int64_t *times = context->options->step_nanoseconds;
    if (groups <= 0) return AOTC_OK;
    if (!times) return backend->launch(context, kernel, groups, threads, count, args);
    AOTC_TRY(backend->wait(context));
    int64_t start = aotc_nanoseconds();
    AOTC_TRY(backend->launch(context, kernel, groups, threads, count, args));
    AOTC_TRY(backend->wait(context));
    times[step] += aotc_nanoseconds() - start;
    return AOTC_OK;
}

void aotc_count(aotc_run *run, int32_t step, int64_t flops, int64_t bytes) {
    int64_t *work = context_of(run)->options->step_work;
    if (work) work[3 * step]++, work[3 * step + 1] += flops, work[3 * step + 2] += bytes;
}

aotc_status aotc_refuse(aotc_run *run, const char *message, const int64_t *values) {
    (void)run;
    aotc_fail(AOTC_INVALID_INPUT, "%s", "");
    for (const char *next = message; *next; next++) {
        if (next[0] == '{' && next[1] == '}') {
            aotc_append("%lld", (long long)*values++);
            next++;
        } else {
            aotc_append("%c", *next);
            if ((*next == '{' || *next == '}') && next[1] == *next) next++;
        }
    }
    return AOTC_INVALID_INPUT;
}

static aotc_status upload(aotc_context *context) {
    static const int32_t no_fault = 0;
    for (int32_t i = 0; i < context->model->info.input_count; i++) {
        const aotc_tensor *input = &context->run.inputs[i];
        context->input_data[i] = input->data;
        if (context->backend->is_host) continue;
        size_t bytes;
        aotc_tensor_bytes(input, &bytes);
        AOTC_TRY(grow_block(context, &context->input_blocks[i], bytes, 0));
        context->input_data[i] = context->input_blocks[i].data;
        AOTC_TRY(transfer(context, context->input_data[i], input->data, (int64_t)bytes, AOTC_TO_DEVICE));
    }
    if (!context->program->fault_count) return AOTC_OK;
    return transfer(context, context->run.fault, &no_fault, sizeof no_fault, AOTC_TO_DEVICE);
}

static aotc_status download(aotc_context *context) {
    for (int32_t i = 0; i < context->model->info.output_count; i++) {
        const aotc_slot *slot = &context->slots[i];
        if (slot->result.rank < 0)
            return aotc_fail(AOTC_DEVICE_ERROR, "output \"%s\" was not computed, which is a fault in aotc",
                             context->model->info.outputs[i].name);
        if (!context->backend->is_host)
            AOTC_TRY(transfer(context, slot->result.data, slot->on_device.data, (int64_t)slot->result.nbytes,
                              AOTC_TO_HOST));
    }
    return AOTC_OK;
}

static aotc_status compute(aotc_context *context) {
    AOTC_TRY(upload(context));
    AOTC_TRY(context->program->entry(&context->run));
    AOTC_TRY(download(context));
    return settle(context);
}

static aotc_status run_locked(aotc_context *context) {
    AOTC_TRY(aotc_outputs_begin(context));
    AOTC_TRY(context->backend->enter(context));
    uint64_t float_mode = aotc_enter_float_mode();
    aotc_status status = compute(context);
    aotc_leave_float_mode(float_mode);
    context->run.number++;
    context->backend->leave(context);
    return status ? status : aotc_outputs_finish(context);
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

aotc_status aotc_context_run(aotc_context *context, const aotc_tensor *inputs, aotc_tensor *outputs,
                             const aotc_run_options *options) {
    static const aotc_run_options defaults;
    if (!context) return aotc_fail(AOTC_INVALID_ARGUMENT, "the context is NULL");
    AOTC_TRY(aotc_inputs_check(&context->model->info, inputs));
    if (context->forks != aotc_fork_count()) renew_lock(context);
    aotc_lock(&context->lock);
    context->run.inputs = inputs, context->outputs = outputs;
    context->options = options ? options : &defaults;
    aotc_status status = run_locked(context);
    aotc_unlock(&context->lock);
    return status;
}
