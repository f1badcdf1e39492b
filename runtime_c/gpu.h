/* The backend for GPUs, of either vendor. */
#ifndef AOTC_GPU_H
#define AOTC_GPU_H

#include "context.h"
#include "gpu_driver.h"

/* A program's kernels and weights on one card, which all its contexts there share. */
typedef struct aotc_resident {
    struct aotc_resident *next;
    const aotc_program *program;
    void *library;
    int number, users;
    unsigned forks;
    void *module, *code_copy;
    void **weights;
    void *kernels[];
} aotc_resident;

/* Launches with no copy between them, as words: the kernel, groups, threads, count and arguments of each. */
typedef struct {
    aotc_arg *words;
    size_t length, capacity, launches;
} aotc_batch;

/* A batch that has run before. Once it has come often enough, it has a copy of its words and a graph. */
typedef struct {
    uint64_t hash, last_use, uses;
    aotc_batch batch;
    void *executable;
} aotc_recording;

enum { GPU_RECORDINGS = 32 };

typedef struct {
    aotc_context *context;
    int wanted_card; /* -1 for the best */
    aotc_driver driver;
    aotc_card card;
    aotc_resident *shared;

    void *own_stream, *stream; /* the second is the caller's during a run that brings one */
    void *event;               /* the end of the last run that was left running */
    bool has_work, is_detached;
    aotc_status unreported; /* a failure in a call that could not return it */

    unsigned char *staging; /* pinned */
    size_t staging_bytes, staged_bytes;
    struct aotc_download *downloads;

    aotc_batch batch;
    aotc_recording recordings[GPU_RECORDINGS];
    uint64_t batches;
} aotc_gpu;

/* gpu_cards.c */
aotc_status aotc_gpu_open(aotc_context *context, const aotc_options *options, const aotc_vendor *vendor);
void aotc_gpu_close(aotc_context *context);
aotc_status aotc_gpu_enter(aotc_context *context);

/* gpu_queue.c */
void aotc_gpu_leave(aotc_context *context);
aotc_status aotc_gpu_allocate(aotc_context *context, uint64_t bytes, void **memory);
void aotc_gpu_release(aotc_context *context, void *memory);
aotc_status aotc_gpu_copy(aotc_context *context, void *to, const void *from, size_t bytes,
                          aotc_direction way);
aotc_status aotc_gpu_wait(aotc_context *context);
aotc_status aotc_gpu_borrow(aotc_context *context, void *stream);
aotc_status aotc_gpu_detach(aotc_context *context);
bool aotc_gpu_knows(aotc_context *context, void *address);

/* gpu_batches.c */
aotc_status aotc_gpu_launch(aotc_context *context, int32_t kernel, int64_t groups, int32_t threads,
                            int32_t count, const aotc_arg *args);
/* Hands the launches so far to the driver. */
aotc_status aotc_gpu_submit(aotc_gpu *gpu);
/* Without `reachable`, only the host's memory is freed. */
void aotc_gpu_forget_batches(aotc_gpu *gpu, bool reachable);

#define AOTC_GPU_BACKEND(opener)                                                                  \
    {                                                                                             \
        .open = opener, .close = aotc_gpu_close, .enter = aotc_gpu_enter, .leave = aotc_gpu_leave, \
        .allocate = aotc_gpu_allocate, .release = aotc_gpu_release, .copy = aotc_gpu_copy,        \
        .launch = aotc_gpu_launch, .wait = aotc_gpu_wait, .borrow = aotc_gpu_borrow,              \
        .detach = aotc_gpu_detach, .knows = aotc_gpu_knows,                                       \
    }

#endif
