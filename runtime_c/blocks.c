/* Memory on a context's device. */
#include "context.h"

aotc_status aotc_memory_check(aotc_context *context, const char *role, const char *name,
                              const aotc_tensor *tensor) {
    if (tensor->memory == AOTC_HOST_MEMORY) return AOTC_OK;
    bool may_be = tensor->memory == AOTC_DEVICE_MEMORY && !context->backend->is_host;
    if (may_be && (!tensor->nbytes || context->backend->knows(context, tensor->data))) return AOTC_OK;
    return aotc_fail(AOTC_INVALID_ARGUMENT, "%s \"%s\" has memory %d, %s", role, name, tensor->memory,
                     may_be ? "but its data is no address on the card" : "not the host's 0");
}

bool aotc_in_reach(const aotc_context *context, const aotc_tensor *tensor) {
    return context->backend->is_host || (tensor->memory && tensor->data && (uintptr_t)tensor->data % 16 == 0);
}

aotc_status aotc_transfer(aotc_context *context, void *to, const void *from, int64_t bytes, aotc_direction way) {
    return bytes > 0 && to != from ? context->backend->copy(context, to, from, (size_t)bytes, way) : AOTC_OK;
}

aotc_status aotc_clear(aotc_context *context, void *memory, int64_t bytes) {
    static char zeros[16384];
    int64_t done = bytes < (int64_t)sizeof zeros ? bytes : (int64_t)sizeof zeros;
    AOTC_TRY(aotc_transfer(context, memory, zeros, done, AOTC_TO_DEVICE));
    for (; done < bytes; done *= 2) {
        int64_t more = bytes - done < done ? bytes - done : done;
        AOTC_TRY(aotc_transfer(context, (char *)memory + done, memory, more, AOTC_ON_DEVICE));
    }
    return AOTC_OK;
}

aotc_status aotc_grow(aotc_context *context, aotc_block *block, int64_t bytes, int64_t keep) {
    const aotc_backend *backend = context->backend;
    if (bytes < 0) return aotc_fail(AOTC_INVALID_INPUT, "these inputs give a tensor an impossible size");
    if (block->data && block->capacity >= (uint64_t)bytes) return AOTC_OK;
    aotc_block fresh = {NULL, aotc_grown(block, (uint64_t)bytes)};
    if (keep > (int64_t)block->capacity) keep = (int64_t)block->capacity;
    if (keep <= 0) {
        backend->release(context, block->data); /* first, so that the two need not fit at once */
        *block = (aotc_block){0};
    }
    aotc_status status = backend->allocate(context, fresh.capacity, &fresh.data);
    if (status && fresh.capacity > (uint64_t)bytes) /* room to grow is only a wish */
        status = backend->allocate(context, fresh.capacity = (uint64_t)bytes, &fresh.data);
    AOTC_TRY(status);
    status = aotc_transfer(context, fresh.data, block->data, keep, AOTC_ON_DEVICE);
    backend->release(context, status ? fresh.data : block->data);
    if (!status) *block = fresh;
    return status;
}
