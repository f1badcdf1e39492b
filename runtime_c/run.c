/* One run of a model, and the services of program.h. */
#include "context.h"
#include "processor.h"

/* Waits for the work so far, and reports the fault that a kernel stored, if one did. */
static aotc_status settle(aotc_context *context) {
    const aotc_program *program = context->program;
    int32_t fault = 0;
    if (program->fault_count)
        AOTC_TRY(aotc_transfer(context, &fault, context->run.fault, sizeof fault, AOTC_TO_HOST));
    AOTC_TRY(context->backend->wait(context));
    if (!fault) return AOTC_OK;
    if (fault < 0 || fault > program->fault_count)
        return aotc_fail(AOTC_DEVICE_ERROR, "a kernel reported fault %d, which does not exist", fault);
    return aotc_fail(AOTC_INVALID_INPUT, "%s", program->faults[fault - 1]);
}

aotc_status aotc_reserve(aotc_run *run, int32_t block, int64_t bytes, int64_t keep, void **address) {
    aotc_context *context = aotc_context_of(run);
    AOTC_TRY(aotc_grow(context, &context->blocks[block], bytes, keep));
    *address = context->blocks[block].data;
    return AOTC_OK;
}

aotc_status aotc_output(aotc_run *run, int32_t output, int32_t rank, const int64_t *shape, void **address) {
    aotc_context *context = aotc_context_of(run);
    aotc_slot *slot = &context->slots[output];
    AOTC_TRY(aotc_outputs_place(context, output, rank, shape));
    AOTC_TRY(aotc_memory_check(context, "output", context->model->info.outputs[output].name, &slot->result));
    bool is_direct = aotc_in_reach(context, &slot->result);
    if (!is_direct) AOTC_TRY(aotc_grow(context, &slot->on_device, (int64_t)slot->result.nbytes, 0));
    *address = is_direct ? slot->result.data : slot->on_device.data;
    return AOTC_OK;
}

aotc_status aotc_copy(aotc_run *run, void *to, const void *from, int64_t bytes) {
    return aotc_transfer(aotc_context_of(run), to, from, bytes, AOTC_ON_DEVICE);
}

aotc_status aotc_read(aotc_run *run, void *to, const void *from, int64_t bytes) {
    AOTC_TRY(aotc_transfer(aotc_context_of(run), to, from, bytes, AOTC_TO_HOST));
    return settle(aotc_context_of(run));
}

aotc_status aotc_call(aotc_run *run, int32_t step, aotc_kernel *kernel, const aotc_arg *args) {
    aotc_context *context = aotc_context_of(run);
    int64_t *times = context->options->step_nanoseconds;
    if (!times) return kernel(context->pool, args);
    int64_t start = aotc_nanoseconds();
    aotc_status status = kernel(context->pool, args);
    times[step] += aotc_nanoseconds() - start;
    return status;
}

aotc_status aotc_launch(aotc_run *run, int32_t step, int32_t kernel, int64_t groups, int32_t threads,
                        int32_t count, const aotc_arg *args) {
    aotc_context *context = aotc_context_of(run);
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
    int64_t *work = aotc_context_of(run)->options->step_work;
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
        AOTC_TRY(aotc_memory_check(context, "input", context->model->info.inputs[i].name, input));
        if (aotc_in_reach(context, input)) continue;
        size_t bytes;
        aotc_tensor_bytes(input, &bytes);
        AOTC_TRY(aotc_grow(context, &context->input_blocks[i], (int64_t)bytes, 0));
        context->input_data[i] = context->input_blocks[i].data;
        AOTC_TRY(aotc_transfer(context, context->input_data[i], input->data, (int64_t)bytes,
                               input->memory ? AOTC_ON_DEVICE : AOTC_TO_DEVICE));
    }
    if (!context->program->fault_count) return AOTC_OK;
    return aotc_transfer(context, context->run.fault, &no_fault, sizeof no_fault, AOTC_TO_DEVICE);
}

static aotc_status download(aotc_context *context) {
    for (int32_t i = 0; i < context->model->info.output_count; i++) {
        const aotc_slot *slot = &context->slots[i];
        if (slot->result.rank < 0)
            return aotc_fail(AOTC_DEVICE_ERROR, "output \"%s\" was not computed, which is a fault in aotc",
                             context->model->info.outputs[i].name);
        if (!aotc_in_reach(context, &slot->result))
            AOTC_TRY(aotc_transfer(context, slot->result.data, slot->on_device.data,
                                   (int64_t)slot->result.nbytes,
                                   slot->result.memory ? AOTC_ON_DEVICE : AOTC_TO_HOST));
    }
    return AOTC_OK;
}

static bool host_needs_results(const aotc_context *context) {
    for (int32_t i = 0; i < context->model->info.output_count; i++)
        if (!context->slots[i].result.memory) return true;
    return context->program->fault_count;
}

static aotc_status compute(aotc_context *context) {
    const aotc_backend *backend = context->backend;
    void *stream = backend->is_host ? NULL : context->options->stream;
    if (stream) AOTC_TRY(backend->borrow(context, stream));
    AOTC_TRY(upload(context));
    AOTC_TRY(context->program->entry(&context->run));
    AOTC_TRY(download(context));
    return stream && !host_needs_results(context) ? backend->detach(context) : settle(context);
}

aotc_status aotc_compute(aotc_context *context, aotc_status (*then)(aotc_context *context)) {
    AOTC_TRY(aotc_outputs_begin(context));
    AOTC_TRY(context->backend->enter(context));
    uint64_t float_mode = aotc_enter_float_mode();
    aotc_status status = compute(context);
    aotc_leave_float_mode(float_mode);
    if (!status) status = then(context);
    context->backend->leave(context);
    return status;
}

aotc_status aotc_context_run(aotc_context *context, const aotc_tensor *inputs, aotc_tensor *outputs,
                             const aotc_run_options *options) {
    if (!context) return aotc_fail(AOTC_INVALID_ARGUMENT, "the context is NULL");
    AOTC_TRY(aotc_inputs_check(&context->model->info, inputs));
    aotc_context_lock(context, inputs, outputs, options);
    aotc_status status = aotc_compute(context, aotc_outputs_finish);
    context->run.number++;
    if (!status) aotc_states_advance(context);
    aotc_unlock(&context->lock);
    return status;
}
