/* Finds the model's weights: in the library, or in a file that every process maps and so shares. */
#include <string.h>

#include "context.h"

static aotc_status map_weights(aotc_context *context, const char *path) {
    const aotc_model *model = context->model;
    const char *why = aotc_map_file(path, &context->weights, &context->mapped_bytes);
    if (why)
        return aotc_fail(AOTC_BAD_WEIGHTS,
                         "the weights file %s cannot be read: %s\n"
                         "  Put %s.weights beside the library, or give its place as weights_path.",
                         path, why, model->info.name);
    size_t id_bytes = strlen(model->info.build_id), expected = model->weight_bytes + id_bytes;
    if (context->mapped_bytes != expected)
        return aotc_fail(AOTC_BAD_WEIGHTS,
                         "the weights file %s has %zu bytes, but this library's has %zu\n"
                         "  It is cut short, or from another build: copy it from the bundle again.",
                         path, context->mapped_bytes, expected);
    if (memcmp(context->weights + model->weight_bytes, model->info.build_id, id_bytes))
        return aotc_fail(AOTC_BAD_WEIGHTS,
                         "the weights file %s is from another build than this library\n"
                         "  Take both from one bundle.",
                         path);
    return AOTC_OK;
}

aotc_status aotc_weights_open(aotc_context *context, const char *path) {
    const aotc_model *model = context->model;
    if (model->weights) {
        context->weights = model->weights;
        return AOTC_OK;
    }
    char beside[4096];
    aotc_format(beside, sizeof beside, "%s/%s.weights", aotc_own_folder(), model->info.name);
    return map_weights(context, path ? path : beside);
}

void aotc_weights_close(aotc_context *context) {
    if (context->mapped_bytes) aotc_unmap_file(context->weights, context->mapped_bytes);
}
