/* Collects launches, and replays as one graph any batch of them that keeps coming back. A batch is known by
   its words alone, so this is right for any sizes, branches and addresses. */
#include <stdlib.h>
#include <string.h>

#include "gpu.h"

enum { KERNEL_WORD, GROUPS_WORD, THREADS_WORD, COUNT_WORD, HEADER_WORDS };
enum {
    MOST_ARGUMENTS = 384, /* 3 KB, of the 4 that drivers take */
    MOST_LAUNCHES = 2048, /* in a batch, so that the card does not stand idle through a long loop */
    FEWEST_TO_REPLAY = 4,
    USES_TO_REPLAY = 3 /* making a graph costs about as much as several runs save */
};

aotc_status aotc_gpu_launch(aotc_context *context, int32_t kernel, int64_t groups, int32_t threads,
                            int32_t count, const aotc_arg *args) {
    aotc_gpu *gpu = context->device;
    aotc_batch *batch = &gpu->batch;
    const char *name = context->program->kernels[kernel];
    if (groups > INT32_MAX || (uint64_t)(groups * threads) > gpu->driver.vendor->most_threads)
        return aotc_fail(AOTC_INVALID_INPUT,
                         "kernel %s would need more threads than a launch has\n  Use smaller inputs.", name);
    if (count > MOST_ARGUMENTS)
        return aotc_fail(AOTC_DEVICE_ERROR, "kernel %s has too many arguments, which is a fault in aotc", name);
    size_t length = batch->length + HEADER_WORDS + (size_t)count;
    if (length > batch->capacity) {
        aotc_arg *words = realloc(batch->words, 2 * length * sizeof *words);
        if (!words) return aotc_out_of_memory(2 * length * sizeof *words);
        batch->words = words, batch->capacity = 2 * length;
    }
    aotc_arg *entry = batch->words + batch->length;
    entry[KERNEL_WORD].buffer = gpu->shared->kernels[kernel];
    entry[GROUPS_WORD].size = groups, entry[THREADS_WORD].size = threads, entry[COUNT_WORD].size = count;
    for (int32_t i = 0; i < count; i++) entry[HEADER_WORDS + i] = args[i];
    batch->length = length;
    return ++batch->launches < MOST_LAUNCHES ? AOTC_OK : aotc_gpu_submit(gpu);
}

static aotc_status launch_each(const aotc_driver *driver, const aotc_batch *batch, void *stream) {
    for (size_t at = 0; at < batch->length; at += HEADER_WORDS + (size_t)batch->words[at + COUNT_WORD].size) {
        aotc_arg *entry = batch->words + at;
        void *addresses[MOST_ARGUMENTS];
        for (int64_t i = 0; i < entry[COUNT_WORD].size; i++) addresses[i] = &entry[HEADER_WORDS + i];
        AOTC_TRY(GPU_CALL(driver, launch, entry[KERNEL_WORD].buffer, (unsigned)entry[GROUPS_WORD].size, 1, 1,
                          (unsigned)entry[THREADS_WORD].size, 1, 1, 0, stream, addresses, NULL));
    }
    return AOTC_OK;
}

static void forget_recording(const aotc_driver *driver, aotc_recording *recording) {
    if (driver && recording->executable) driver->destroy_executable(recording->executable);
    free(recording->batch.words);
    *recording = (aotc_recording){0};
}

/* The batch's own recording, or else a fresh one in place of the one that was used longest ago. */
static aotc_status find_recording(aotc_gpu *gpu, const aotc_batch *batch, aotc_recording **result) {
    uint64_t hash = batch->length;
    for (size_t i = 0; i < batch->length; i++)
        hash = ((hash << 23 | hash >> 41) ^ (uint64_t)batch->words[i].size) * 0x9e3779b97f4a7c15u;
    aotc_recording *oldest = gpu->recordings, *found = NULL;
    for (aotc_recording *each = gpu->recordings; each < gpu->recordings + GPU_RECORDINGS; each++) {
        bool differs = each->executable && (each->batch.length != batch->length ||
                                            memcmp(each->batch.words, batch->words, 8 * batch->length));
        if (each->hash == hash && !differs) found = each;
        if (each->last_use < oldest->last_use) oldest = each;
    }
    if (!found) {
        if (oldest->executable) AOTC_TRY(GPU_CALL(&gpu->driver, synchronize, gpu->stream)); /* it may be running */
        forget_recording(&gpu->driver, found = oldest);
    }
    found->hash = hash, found->last_use = ++gpu->batches, found->uses++;
    *result = found;
    return AOTC_OK;
}

/* HIP 5.2 reports that it captures, but launches at once and records nothing. So this waits before it, and
   counts the nodes after. It runs the batch either way. */
static aotc_status record_and_run(aotc_gpu *gpu, const aotc_batch *batch, aotc_recording *recording) {
    aotc_driver *driver = &gpu->driver;
    free(recording->batch.words);
    recording->batch = (aotc_batch){.words = malloc(8 * batch->length), .length = batch->length};
    if (!recording->batch.words) return aotc_out_of_memory(8 * batch->length);
    memcpy(recording->batch.words, batch->words, 8 * batch->length);

    AOTC_TRY(GPU_CALL(driver, synchronize, gpu->stream));
    AOTC_TRY(GPU_CALL(driver, begin_capture, gpu->own_stream, GPU_CAPTURE_RELAXED));
    void *graph = NULL, *executable = NULL;
    size_t nodes = 0;
    aotc_status status = launch_each(driver, batch, gpu->own_stream);
    int error = driver->end_capture(gpu->own_stream, &graph);
    if (!status) status = aotc_driver_status(driver, offsetof(aotc_driver, end_capture), error);
    if (!status) status = GPU_CALL(driver, list_nodes, graph, NULL, &nodes);
    if (!status && nodes) status = GPU_CALL(driver, instantiate, &executable, graph, 0);
    if (graph) driver->destroy_graph(graph);
    if (status) aotc_append("\n  To run without graphs, set AOTC_GPU_GRAPHS=0.");
    AOTC_TRY(status);
    recording->executable = executable;
    if (nodes) return GPU_CALL(driver, replay, executable, gpu->stream);
    driver->has_graphs = false;
    return GPU_CALL(driver, synchronize, gpu->own_stream);
}

aotc_status aotc_gpu_submit(aotc_gpu *gpu) {
    const aotc_batch batch = gpu->batch;
    gpu->batch.length = gpu->batch.launches = 0;
    AOTC_TRY(gpu->unreported);
    gpu->has_work |= batch.launches > 0;
    if (gpu->driver.has_graphs && batch.launches >= FEWEST_TO_REPLAY) {
        aotc_recording *recording;
        AOTC_TRY(find_recording(gpu, &batch, &recording));
        if (recording->executable) return GPU_CALL(&gpu->driver, replay, recording->executable, gpu->stream);
        if (recording->uses >= USES_TO_REPLAY) return record_and_run(gpu, &batch, recording);
    }
    return launch_each(&gpu->driver, &batch, gpu->stream);
}

void aotc_gpu_forget_batches(aotc_gpu *gpu, bool reachable) {
    for (int i = 0; i < GPU_RECORDINGS; i++)
        forget_recording(reachable ? &gpu->driver : NULL, &gpu->recordings[i]);
    free(gpu->batch.words);
}
