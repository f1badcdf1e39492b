/* Checks each input by itself. How their open dimensions relate is for the program to check. */
#include "context.h"

static bool fits(const aotc_tensor_info *wanted, int32_t rank, const int64_t *shape) {
    if (wanted->rank < 0) return true;
    if (rank != wanted->rank) return false;
    for (int32_t axis = 0; axis < rank; axis++)
        if (wanted->shape[axis] >= 0 && shape[axis] != wanted->shape[axis]) return false;
    return true;
}

static void suggest_shape(const aotc_tensor_info *wanted, const aotc_tensor *input) {
    const int64_t *given = input->shape;
    int64_t batched[AOTC_MAX_RANK + 1] = {1};
    for (int32_t axis = 0; axis < input->rank; axis++) batched[axis + 1] = given[axis];

    if (input->rank == 4 && fits(wanted, 4, (int64_t[]){given[0], given[3], given[1], given[2]}))
        aotc_append("\n  It looks channels-last: transpose it with (0, 3, 1, 2).");
    else if (input->rank == 4 && fits(wanted, 4, (int64_t[]){given[0], given[2], given[3], given[1]}))
        aotc_append("\n  It looks channels-first: transpose it with (0, 2, 3, 1).");
    else if (fits(wanted, input->rank + 1, batched))
        aotc_append("\n  It seems to lack the batch axis: add one of size 1 in front.");
}

static void describe_shape(const char *name, const aotc_tensor *input) {
    aotc_fail(AOTC_INVALID_INPUT, "input \"%s\" has shape ", name);
    aotc_append_shape(input->rank, input->shape, NULL);
}

static aotc_status check_input(const aotc_tensor_info *wanted, const aotc_tensor *input) {
    const char *name = wanted->name;
    if (input->dtype != wanted->dtype)
        return aotc_fail(AOTC_INVALID_INPUT, "input \"%s\" has type %s, but the model takes %s", name,
                         aotc_type_name(input->dtype), aotc_type_name(wanted->dtype));
    if (input->rank < 0 || input->rank > AOTC_MAX_RANK)
        return aotc_fail(AOTC_INVALID_INPUT, "input \"%s\" has rank %d, outside 0 to %d", name, input->rank,
                         AOTC_MAX_RANK);
    if (!fits(wanted, input->rank, input->shape)) {
        describe_shape(name, input);
        aotc_append(", but the model takes ");
        aotc_append_shape(wanted->rank, wanted->shape, wanted->dim_names);
        suggest_shape(wanted, input);
        return AOTC_INVALID_INPUT;
    }
    size_t bytes;
    if (!aotc_tensor_bytes(input, &bytes)) {
        describe_shape(name, input);
        aotc_append(", which is negative or too large");
        return AOTC_INVALID_INPUT;
    }
    if (input->nbytes < bytes) {
        describe_shape(name, input);
        aotc_append(", which takes %zu bytes, but its nbytes is %zu", bytes, input->nbytes);
        return AOTC_INVALID_INPUT;
    }
    if (bytes && !input->data) return aotc_fail(AOTC_INVALID_ARGUMENT, "input \"%s\" has NULL data", name);
    if (bytes && (uintptr_t)input->data & (aotc_type_alignment(input->dtype) - 1))
        return aotc_fail(AOTC_INVALID_ARGUMENT, "input \"%s\" is not aligned to %zu bytes", name,
                         aotc_type_alignment(input->dtype));
    return AOTC_OK;
}

aotc_status aotc_inputs_check(const aotc_model_info *info, const aotc_tensor *inputs) {
    if (info->input_count && !inputs) return aotc_fail(AOTC_INVALID_ARGUMENT, "the inputs are NULL");
    for (int32_t i = 0; i < info->input_count; i++) AOTC_TRY(check_input(&info->inputs[i], &inputs[i]));
    return AOTC_OK;
}
