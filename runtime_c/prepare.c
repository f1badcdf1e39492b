/* Rehearses a run, which is the one sure way to find all the memory that it takes, and to touch it. */
#include <stdlib.h>

#include "context.h"

/* Fills `copies` with the inputs, and points those that have no data at `*zeros`. */
static aotc_status stand_in(const aotc_model_info *info, const aotc_tensor *inputs, aotc_tensor *copies,
                            void **zeros) {
    if (!inputs) return aotc_inputs_check(info, NULL);
    for (int32_t i = 0; i < info->input_count; i++) {
        copies[i] = inputs[i];
        if (!inputs[i].data) copies[i].data = copies, copies[i].nbytes = SIZE_MAX, copies[i].memory = 0;
    }
    AOTC_TRY(aotc_inputs_check(info, copies));
    size_t most = 1;
    for (int32_t i = 0; i < info->input_count; i++) {
        if (inputs[i].data) continue;
        aotc_tensor_bytes(&copies[i], &copies[i].nbytes);
        if (copies[i].nbytes > most) most = copies[i].nbytes;
    }
    if (!(*zeros = calloc(most, 1))) return aotc_out_of_memory(most);
    for (int32_t i = 0; i < info->input_count; i++)
        if (!inputs[i].data) copies[i].data = *zeros;
    return AOTC_OK;
}

static aotc_status rehearse(aotc_context *context, aotc_tensor *outputs, int64_t state_length) {
    context->run.least_length = state_length;
    aotc_status status = aotc_compute(context, aotc_states_reserve);
    context->run.least_length = 0;
    AOTC_TRY(status);
    for (int32_t i = 0; outputs && i < context->model->info.output_count; i++) {
        aotc_tensor shape = context->slots[i].result;
        shape.data = outputs[i].data, shape.memory = outputs[i].memory;
        outputs[i] = shape;
    }
    return aotc_outputs_reserve(context);
}

aotc_status aotc_context_prepare(aotc_context *context, const aotc_tensor *inputs, aotc_tensor *outputs,
                                 int64_t state_length) {
    if (!context) return aotc_fail(AOTC_INVALID_ARGUMENT, "the context is NULL");
    if (state_length < 0 || state_length > INT32_MAX)
        return aotc_fail(AOTC_INVALID_ARGUMENT, "the state's length is %lld, outside 0 to %d",
                         (long long)state_length, INT32_MAX);
    const aotc_model_info *info = &context->model->info;
    size_t bytes = (size_t)(info->input_count + info->output_count + 1) * sizeof(aotc_tensor);
    aotc_tensor *tensors = calloc(1, bytes);
    if (!tensors) return aotc_out_of_memory(bytes);
    void *zeros = NULL;
    aotc_status status = stand_in(info, inputs, tensors, &zeros);
    if (!status) {
        aotc_context_lock(context, tensors, tensors + info->input_count, NULL);
        status = rehearse(context, outputs, state_length);
        aotc_unlock(&context->lock);
    }
    free(zeros);
    free(tensors);
    return status;
}
