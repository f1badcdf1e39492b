/* Decides whose memory each output goes to. */
#include <stdlib.h>
#include <string.h>

#include "context.h"

/* The caller may pass an output's address back at any later time, so none is freed before the context is:
   malloc could hand it to the caller, and the two could then not be told apart. */
struct aotc_address {
    void *data;
    aotc_address *next;
};

static bool was_given(const aotc_context *context, const void *data) {
    for (const aotc_address *address = context->addresses; address; address = address->next)
        if (address->data == data) return true;
    return false;
}

static bool overlap(const void *a, size_t a_bytes, const void *b, size_t b_bytes) {
    uintptr_t x = (uintptr_t)a, y = (uintptr_t)b;
    return a_bytes && b_bytes && (x < y ? y - x < a_bytes : x - y < b_bytes);
}

static aotc_status check_apart_from_inputs(const aotc_context *context, int32_t output, const void *data,
                                           size_t bytes, const char *remedy) {
    const aotc_model_info *info = &context->model->info;
    for (int32_t i = 0; i < info->input_count; i++)
        if (overlap(data, bytes, context->run.inputs[i].data, context->run.inputs[i].nbytes))
            return aotc_fail(AOTC_INVALID_ARGUMENT, "output \"%s\" overlaps input \"%s\"\n  %s",
                             info->outputs[output].name, info->inputs[i].name, remedy);
    return AOTC_OK;
}

static aotc_status check_buffer(const aotc_context *context, int32_t output) {
    const aotc_tensor_info *infos = context->model->info.outputs;
    const aotc_tensor *outputs = context->outputs, *buffer = &outputs[output];
    size_t alignment = aotc_type_alignment(infos[output].dtype);
    if ((uintptr_t)buffer->data & (alignment - 1))
        return aotc_fail(AOTC_INVALID_ARGUMENT, "output \"%s\" is not aligned to %zu bytes",
                         infos[output].name, alignment);
    for (int32_t i = 0; i < output; i++)
        if (!context->slots[i].wants_own &&
            overlap(buffer->data, buffer->nbytes, outputs[i].data, outputs[i].nbytes))
            return aotc_fail(AOTC_INVALID_ARGUMENT, "output \"%s\" overlaps output \"%s\"",
                             infos[output].name, infos[i].name);
    return check_apart_from_inputs(context, output, buffer->data, buffer->nbytes,
                                   "Give it a buffer of its own, or NULL for the context's.");
}

aotc_status aotc_outputs_begin(aotc_context *context) {
    int32_t count = context->model->info.output_count;
    if (count && !context->outputs) return aotc_fail(AOTC_INVALID_ARGUMENT, "the outputs are NULL");
    for (int32_t i = 0; i < count; i++) {
        aotc_slot *slot = &context->slots[i];
        const void *data = context->outputs[i].data;
        slot->result.rank = -1;
        slot->wants_own = !data || data == slot->given.data || was_given(context, data);
        if (!slot->wants_own) AOTC_TRY(check_buffer(context, i));
        if (slot->wants_own && context->outputs[i].memory == AOTC_DEVICE_MEMORY && !context->options->allocate)
            return aotc_fail(AOTC_INVALID_ARGUMENT,
                             "output \"%s\" is to be in device memory, and needs a buffer there\n"
                             "  To keep it in the context for the next run, build with --state.",
                             context->model->info.outputs[i].name);
    }
    return AOTC_OK;
}

static bool holds(const aotc_block *block, size_t bytes) { return block->data && block->capacity >= bytes; }

static aotc_status replace_block(aotc_context *context, aotc_block *block, size_t bytes) {
    uint64_t capacity = aotc_grown(block, bytes);
    aotc_address *address = malloc(sizeof *address);
    void *data = address ? aotc_allocate(capacity) : NULL;
    if (!data) {
        free(address);
        return aotc_out_of_memory(capacity);
    }
    *address = (aotc_address){data, context->addresses};
    context->addresses = address;
    *block = (aotc_block){data, capacity};
    return AOTC_OK;
}

static aotc_status place_in_context(aotc_context *context, int32_t output) {
    aotc_slot *slot = &context->slots[output];
    aotc_block old = slot->spare;
    AOTC_TRY(check_apart_from_inputs(context, output, old.data, old.capacity,
                                     "That input is an output of a run before the last, and has expired."));
    if (!holds(&old, slot->result.nbytes)) {
        AOTC_TRY(replace_block(context, &slot->spare, slot->result.nbytes));
        if (old.data) aotc_discard(old.data, old.capacity);
    }
    slot->result.data = slot->spare.data;
    return AOTC_OK;
}

aotc_status aotc_outputs_reserve(aotc_context *context) {
    for (int32_t i = 0; i < context->model->info.output_count; i++) {
        aotc_slot *slot = &context->slots[i];
        if (holds(&slot->given, slot->result.nbytes)) continue;
        /* The one that it replaces keeps its contents, which the caller may still be using. */
        AOTC_TRY(replace_block(context, &slot->given, slot->result.nbytes));
        memset(slot->given.data, 0, slot->result.nbytes);
    }
    return AOTC_OK;
}

static aotc_status ask_caller(aotc_context *context, int32_t output) {
    aotc_tensor *buffer = &context->outputs[output], *result = &context->slots[output].result;
    result->memory = buffer->memory == AOTC_DEVICE_MEMORY;
    *buffer = *result;
    context->options->allocate(buffer, context->options->user);
    result->data = buffer->data, result->memory = buffer->memory;
    context->slots[output].wants_own = false;
    if (!buffer->data && result->nbytes) return aotc_out_of_memory(result->nbytes);
    return check_buffer(context, output);
}

aotc_status aotc_outputs_place(aotc_context *context, int32_t output, int32_t rank, const int64_t *shape) {
    const aotc_tensor_info *info = &context->model->info.outputs[output];
    aotc_slot *slot = &context->slots[output];
    aotc_tensor *result = &slot->result;
    *result = (aotc_tensor){.dtype = info->dtype, .rank = rank};
    for (int32_t axis = 0; axis < rank; axis++) result->shape[axis] = shape[axis];
    if (!aotc_tensor_bytes(result, &result->nbytes)) {
        aotc_fail(AOTC_INVALID_INPUT, "with these inputs, output \"%s\" would have shape ", info->name);
        aotc_append_shape(rank, shape, NULL);
        return AOTC_INVALID_INPUT;
    }

    slot->is_short = false;
    if (!slot->wants_own && context->outputs[output].nbytes >= result->nbytes) {
        result->data = context->outputs[output].data, result->memory = context->outputs[output].memory;
        return AOTC_OK;
    }
    if (context->options->allocate) return ask_caller(context, output);
    /* A run with a short buffer goes on, so that the caller learns all the sizes at once. */
    slot->is_short = !slot->wants_own;
    return place_in_context(context, output);
}

aotc_status aotc_outputs_finish(aotc_context *context) {
    aotc_status status = AOTC_OK;
    for (int32_t i = 0; i < context->model->info.output_count; i++) {
        aotc_slot *slot = &context->slots[i];
        aotc_tensor *buffer = &context->outputs[i];
        if (slot->is_short) {
            slot->result.data = buffer->data, slot->result.memory = buffer->memory;
            if (!status) {
                status = aotc_fail(AOTC_SHORT_OUTPUT, "output \"%s\" needs %zu bytes for shape ",
                                   context->model->info.outputs[i].name, slot->result.nbytes);
                aotc_append_shape(slot->result.rank, slot->result.shape, NULL);
                aotc_append(", but its buffer has %zu\n  Give it a larger one, or NULL for the context's.",
                            buffer->nbytes);
            }
        }
        *buffer = slot->result;
    }
    /* After a failure the caller will retry, perhaps with the last results as inputs: those stay. */
    for (int32_t i = 0; !status && i < context->model->info.output_count; i++) {
        aotc_slot *slot = &context->slots[i];
        if (!slot->wants_own) continue;
        aotc_block filled = slot->spare;
        slot->spare = slot->given, slot->given = filled;
    }
    return status;
}

void aotc_outputs_close(aotc_context *context) {
    while (context->addresses) {
        aotc_address *address = context->addresses;
        context->addresses = address->next;
        aotc_free(address->data);
        free(address);
    }
}
