/* What a generated host program sees of the runtime. Freestanding: it needs no C library headers.

   "Device memory" is the card's for a GPU target and the host's for a CPU target. Every function that
   returns a status has recorded its message if that is not AOTC_OK. */
#ifndef AOTC_PROGRAM_H
#define AOTC_PROGRAM_H

#include "kernel.h"
#include "types.h"

#define AOTC_TRY(call)                  \
    do {                                \
        aotc_status status_ = (call);   \
        if (status_) return status_;    \
    } while (0)

typedef int64_t aotc_shape[AOTC_MAX_RANK];

/* One run of a model. */
typedef struct aotc_run {
    /* The caller's inputs, already checked for type, rank, fixed dimensions and size. */
    const aotc_tensor *inputs;
    void *const *input_data; /* each input in device memory */
    void *const *weights;    /* each of the program's weights in device memory, aligned to 64 bytes */
    /* A word of device memory, 0 at first. A kernel that meets a bad index stores 1 + the number of one of
       the program's faults here, and carries on safely; the run then fails with that fault's message. */
    int32_t *fault;
    int64_t number; /* how many runs this context has done before */
    _Bool has_state; /* false until the first run after `open` or `reset` succeeds */
    const aotc_shape *state_shapes; /* without state, each starts with 0 */
    int64_t least_length;           /* a rehearsal takes the states that grow to be this long already */
} aotc_run;

/* Makes the context's block number `block` hold `bytes` of device memory (0 is allowed), aligned to 256, and
   gives its address. It keeps its first `keep` bytes if it has to move. Blocks outlive the run, so a repeated
   run allocates nothing, and grow by half or more, so appending takes linear time. */
aotc_status aotc_reserve(aotc_run *run, int32_t block, int64_t bytes, int64_t keep, void **address);

/* Declares the shape of an output, once a run, and gives the device memory to compute it in. */
aotc_status aotc_output(aotc_run *run, int32_t output, int32_t rank, const int64_t *shape, void **address);

/* Gives the device memory that holds a state. Whatever part of its `bytes` no run has filled is zeros. */
aotc_status aotc_state_in(aotc_run *run, int32_t state, int64_t bytes, void **address);

/* Declares the shape of a state's next value, and gives the device memory to compute it in. If `keep` is not
   negative, that is the state's own, which may move, and still starts with its `keep` bytes. */
aotc_status aotc_state_out(aotc_run *run, int32_t state, int32_t rank, const int64_t *shape, int64_t bytes,
                           int64_t keep, void **address);

/* Device to device, in order with the kernels. */
aotc_status aotc_copy(aotc_run *run, void *to, const void *from, int64_t bytes);

/* Device to host: waits for the kernels so far, and fails if one of them stored a fault. */
aotc_status aotc_read(aotc_run *run, void *to, const void *from, int64_t bytes);

/* Runs a CPU kernel. `step` is its place in the program's steps. */
aotc_status aotc_call(aotc_run *run, int32_t step, aotc_kernel *kernel, const aotc_arg *args);

/* Queues GPU kernel number `kernel` on `groups` workgroups along x, each of `threads` threads; with no groups
   it does nothing. Each of the `count` arguments takes 8 bytes. */
aotc_status aotc_launch(aotc_run *run, int32_t step, int32_t kernel, int64_t groups, int32_t threads,
                        int32_t count, const aotc_arg *args);

/* Tells a caller who asked for `step_work` what the group that ends at `step` has just done. */
void aotc_count(aotc_run *run, int32_t step, int64_t flops, int64_t bytes);

/* Fails with AOTC_INVALID_INPUT. Each "{}" in `message` stands for the next of `values`, and a brace that is
   text comes doubled. */
aotc_status aotc_refuse(aotc_run *run, const char *message, const int64_t *values);

#endif
