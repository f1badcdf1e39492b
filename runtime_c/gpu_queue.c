/* A context's work on its stream: memory, copies by way of pinned memory, and waits. */
#include <string.h>

#include "gpu.h"

enum {
    PIECE_BYTES = 2 << 20, /* the card fetches one piece of an input while the host stages the next */
    LEAST_STAGING = 64 << 10,
    MOST_STAGING = 64 << 20,
    STAGING_UNIT = 256
};

/* It lies in the staging memory, a unit ahead of its bytes. */
typedef struct aotc_download {
    struct aotc_download *next;
    void *to;
    size_t bytes;
} aotc_download;

static aotc_status synchronize_stream(aotc_gpu *gpu) {
    aotc_status status = gpu->has_work ? GPU_CALL(&gpu->driver, synchronize, gpu->stream) : AOTC_OK;
    for (aotc_download *each = gpu->downloads; each && !status; each = each->next)
        memcpy(each->to, (char *)each + STAGING_UNIT, each->bytes);
    gpu->has_work = status != AOTC_OK, gpu->staged_bytes = 0, gpu->downloads = NULL;
    return status;
}

aotc_status aotc_gpu_wait(aotc_context *context) {
    AOTC_TRY(aotc_gpu_submit(context->device));
    return synchronize_stream(context->device);
}

void aotc_gpu_leave(aotc_context *context) {
    aotc_gpu *gpu = context->device;
    /* Only a run that failed has anything left. Its downloads may be to memory that is gone. */
    gpu->batch.length = gpu->batch.launches = 0, gpu->downloads = NULL, gpu->unreported = AOTC_OK;
    if (!gpu->is_detached) synchronize_stream(gpu);
    gpu->is_detached = false, gpu->stream = gpu->own_stream;
    gpu->driver.vendor->leave(&gpu->driver, &gpu->card);
}

aotc_status aotc_gpu_borrow(aotc_context *context, void *stream) {
    aotc_gpu *gpu = context->device;
    if (gpu->has_work && gpu->event) AOTC_TRY(GPU_CALL(&gpu->driver, follow_event, stream, gpu->event, 0));
    gpu->stream = stream;
    return AOTC_OK;
}

/* Whichever stream the context uses next must follow this run, since the two share buffers. */
aotc_status aotc_gpu_detach(aotc_context *context) {
    aotc_gpu *gpu = context->device;
    const aotc_driver *driver = &gpu->driver;
    AOTC_TRY(aotc_gpu_submit(gpu));
    if (!gpu->event) AOTC_TRY(GPU_CALL(driver, create_event, &gpu->event, GPU_EVENT_UNTIMED));
    AOTC_TRY(GPU_CALL(driver, record_event, gpu->event, gpu->stream));
    AOTC_TRY(GPU_CALL(driver, follow_event, gpu->own_stream, gpu->event, 0));
    gpu->is_detached = true;
    return AOTC_OK;
}

aotc_status aotc_gpu_allocate(aotc_context *context, uint64_t bytes, void **memory) {
    aotc_gpu *gpu = context->device;
    void *fresh;
    AOTC_TRY(GPU_CALL(&gpu->driver, allocate, &fresh, bytes ? bytes : 1));
    *memory = fresh;
    return AOTC_OK;
}

bool aotc_gpu_knows(aotc_context *context, void *address) {
    void *start;
    size_t bytes;
    return !((aotc_gpu *)context->device)->driver.find_allocation(&start, &bytes, address);
}

void aotc_gpu_release(aotc_context *context, void *memory) {
    aotc_gpu *gpu = context->device;
    if (!memory) return;
    gpu->unreported = aotc_gpu_wait(context);
    gpu->driver.deallocate(memory);
}

/* Pinned memory that is the caller's until the next wait. Where it runs out this waits, and then grows it. */
static aotc_status stage(aotc_gpu *gpu, size_t bytes, unsigned char **place) {
    bytes = (bytes + STAGING_UNIT - 1) / STAGING_UNIT * STAGING_UNIT;
    size_t wanted = gpu->staged_bytes + bytes;
    if (wanted > gpu->staging_bytes) AOTC_TRY(synchronize_stream(gpu));
    if (wanted > gpu->staging_bytes && gpu->staging_bytes < MOST_STAGING) {
        if (gpu->staging) gpu->driver.deallocate_pinned(gpu->staging);
        gpu->staging = NULL, gpu->staging_bytes = 0;
        size_t capacity = LEAST_STAGING;
        while (capacity < 2 * wanted && capacity < MOST_STAGING) capacity *= 2;
        void *fresh;
        AOTC_TRY(GPU_CALL(&gpu->driver, allocate_pinned, &fresh, capacity, 0));
        gpu->staging = fresh, gpu->staging_bytes = capacity;
    }
    *place = gpu->staging + gpu->staged_bytes;
    gpu->staged_bytes += bytes, gpu->has_work = true;
    return AOTC_OK;
}

static aotc_status upload_piece(aotc_gpu *gpu, void *to, const void *from, size_t bytes) {
    unsigned char *place;
    AOTC_TRY(stage(gpu, bytes, &place));
    return GPU_CALL(&gpu->driver, upload, to, memcpy(place, from, bytes), bytes, gpu->stream);
}

static aotc_status download_piece(aotc_gpu *gpu, void *to, const void *from, size_t bytes) {
    unsigned char *place;
    AOTC_TRY(stage(gpu, STAGING_UNIT + bytes, &place));
    *(aotc_download *)place = (aotc_download){gpu->downloads, to, bytes};
    gpu->downloads = (aotc_download *)place;
    memset(place + STAGING_UNIT, 0, STAGING_UNIT); /* stale bytes must never pass for a size or a fault */
    return GPU_CALL(&gpu->driver, download, place + STAGING_UNIT, from, bytes, gpu->stream);
}

aotc_status aotc_gpu_copy(aotc_context *context, void *to, const void *from, size_t bytes,
                          aotc_direction way) {
    aotc_gpu *gpu = context->device;
    AOTC_TRY(aotc_gpu_submit(gpu));
    if (way == AOTC_ON_DEVICE) {
        gpu->has_work = true;
        return GPU_CALL(&gpu->driver, copy, to, from, bytes, gpu->stream);
    }
    for (size_t done = 0; done < bytes; done += PIECE_BYTES) {
        size_t piece = bytes - done < PIECE_BYTES ? bytes - done : PIECE_BYTES;
        AOTC_TRY((way == AOTC_TO_DEVICE ? upload_piece : download_piece)(gpu, (char *)to + done,
                                                                         (const char *)from + done, piece));
    }
    return AOTC_OK;
}
