/* Tensors that stay in the context from one run to the next. A run that fails changes none of them. */
#include <string.h>

#include "context.h"

aotc_status aotc_state_in(aotc_run *run, int32_t number, int64_t bytes, void **address) {
    aotc_context *context = aotc_context_of(run);
    aotc_state *state = &context->states[number];
    AOTC_TRY(aotc_grow(context, &state->now, bytes, state->bytes));
    *address = state->now.data;
    return aotc_clear(context, (char *)*address + state->bytes, bytes - state->bytes);
}

aotc_status aotc_state_out(aotc_run *run, int32_t number, int32_t rank, const int64_t *shape, int64_t bytes,
                           int64_t keep, void **address) {
    aotc_context *context = aotc_context_of(run);
    aotc_state *state = &context->states[number];
    for (int32_t axis = 0; axis < rank; axis++) state->next_shape[axis] = shape[axis];
    state->next_bytes = bytes, state->is_in_place = keep >= 0;
    aotc_block *block = state->is_in_place ? &state->now : &state->next;
    AOTC_TRY(aotc_grow(context, block, bytes, keep));
    *address = block->data;
    return AOTC_OK;
}

void aotc_states_advance(aotc_context *context) {
    for (int32_t i = 0; i < context->model->info.state_count; i++) {
        aotc_state *state = &context->states[i];
        memcpy(context->state_shapes[i], state->next_shape, sizeof state->next_shape);
        state->bytes = state->next_bytes;
        if (state->is_in_place) continue;
        aotc_block filled = state->next;
        state->next = state->now, state->now = filled;
    }
    context->run.has_state = true;
}

void aotc_states_reset(aotc_context *context) {
    for (int32_t i = 0; i < context->model->info.state_count; i++)
        context->states[i].bytes = context->state_shapes[i][0] = 0;
    context->run.has_state = false;
}

aotc_status aotc_states_reserve(aotc_context *context) {
    for (int32_t i = 0; i < context->model->info.state_count; i++) {
        aotc_state *state = &context->states[i]; /* whose two blocks take turns */
        AOTC_TRY(aotc_grow(context, &state->now, state->next_bytes, state->bytes));
    }
    return AOTC_OK;
}
