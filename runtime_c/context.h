/* The state of an open model, and the parts of the runtime that work on it. */
#ifndef AOTC_CONTEXT_H
#define AOTC_CONTEXT_H

#include <stdatomic.h>

#include "message.h"
#include "model.h"
#include "system.h"

/* Memory that outlives a run, and only ever grows. */
typedef struct {
    void *data;
    uint64_t capacity;
} aotc_block;

/* What to allocate where a block must hold `bytes`. One that has grown once, as a cache of keys does with
   each token, is likely to again. */
static inline uint64_t aotc_grown(const aotc_block *block, uint64_t bytes) {
    uint64_t roomy = block->capacity + block->capacity / 2;
    return bytes > roomy ? bytes : roomy;
}

/* The state of one of the model's outputs. */
typedef struct {
    aotc_tensor result; /* of this run; its rank is -1 until the program declares it */
    bool wants_own;     /* the caller asks for the context's memory */
    bool is_short;
    /* The context's memory for it. The caller may still read the one that was given last, as an input. */
    aotc_block given, spare;
    aotc_block on_device;
} aotc_slot;

/* A tensor that each run gives to the next. */
typedef struct {
    aotc_block now, next;
    int64_t bytes, next_bytes; /* `bytes` is 0 until a run has filled it */
    aotc_shape next_shape;
    bool is_in_place; /* the next value is in `now`, and starts with the last */
} aotc_state;

typedef struct aotc_address aotc_address;

struct aotc_context {
    aotc_run run; /* first, so that the program's calls find the context */
    const aotc_model *model;
    const aotc_program *program;
    const aotc_backend *backend;
    aotc_context_info info;
    aotc_monitor lock;
    atomic_uint forks; /* the fork count of the process that made the lock */

    const unsigned char *weights; /* in host memory */
    size_t mapped_bytes;          /* 0 where they are in the library */

    aotc_pool *pool; /* CPU */
    void *device;    /* the backend's own state */

    aotc_block *blocks, *input_blocks;
    void **input_data;
    aotc_slot *slots;
    aotc_state *states;
    aotc_shape *state_shapes;
    aotc_address *addresses; /* all that were ever given as outputs */

    aotc_tensor *outputs; /* the caller's, during a run; as is the next */
    const aotc_run_options *options;

    char skipped[AOTC_MESSAGE_BYTES];
};

static inline aotc_context *aotc_context_of(aotc_run *run) { return (aotc_context *)run; }

typedef enum { AOTC_TO_DEVICE, AOTC_TO_HOST, AOTC_ON_DEVICE } aotc_direction;

/* A kind of device. All but `open`, `close` and `enter` are called between `enter` and `leave`. */
struct aotc_backend {
    bool is_host; /* its memory is the caller's too */
    /* Sets the weights and the fault word of `context->run`. `close` follows, even after a failure. */
    aotc_status (*open)(aotc_context *context, const aotc_options *options);
    void (*close)(aotc_context *context);
    aotc_status (*enter)(aotc_context *context);
    void (*leave)(aotc_context *context);
    aotc_status (*allocate)(aotc_context *context, uint64_t bytes, void **memory);
    void (*release)(aotc_context *context, void *memory); /* once the work so far is done with it */
    /* These two queue work, and `wait` finishes it. */
    aotc_status (*copy)(aotc_context *context, void *to, const void *from, size_t bytes, aotc_direction way);
    aotc_status (*launch)(aotc_context *context, int32_t kernel, int64_t groups, int32_t threads,
                          int32_t count, const aotc_arg *args);
    aotc_status (*wait)(aotc_context *context);
    /* GPUs only. Until `leave`, work goes to the caller's stream; after `detach`, `leave` lets it run on. */
    aotc_status (*borrow)(aotc_context *context, void *stream);
    aotc_status (*detach)(aotc_context *context);
    bool (*knows)(aotc_context *context, void *address); /* whether the driver allocated it */
};

/* context.c: takes the lock, and with it the arguments of a call. */
void aotc_context_lock(aotc_context *context, const aotc_tensor *inputs, aotc_tensor *outputs,
                       const aotc_run_options *options);

/* run.c: runs the program, and if that succeeds calls `then` before leaving the device. */
aotc_status aotc_compute(aotc_context *context, aotc_status (*then)(aotc_context *context));

/* blocks.c */
/* Refuses a tensor that is not in the memory that it says. `role` is "input" or "output". */
aotc_status aotc_memory_check(aotc_context *context, const char *role, const char *name,
                              const aotc_tensor *tensor);
/* Whether the kernels can use a caller's tensor where it is. A GPU's read 16 aligned bytes at a time. */
bool aotc_in_reach(const aotc_context *context, const aotc_tensor *tensor);
aotc_status aotc_transfer(aotc_context *context, void *to, const void *from, int64_t bytes, aotc_direction way);
aotc_status aotc_clear(aotc_context *context, void *memory, int64_t bytes);
/* Makes a block hold `bytes`. Its first `keep` survive both a move and a failure. */
aotc_status aotc_grow(aotc_context *context, aotc_block *block, int64_t bytes, int64_t keep);

/* state.c */
void aotc_states_advance(aotc_context *context);
void aotc_states_reset(aotc_context *context);
/* Makes room for states of the sizes just computed, run after run. */
aotc_status aotc_states_reserve(aotc_context *context);

/* weights.c */
aotc_status aotc_weights_open(aotc_context *context, const char *path);
void aotc_weights_close(aotc_context *context);

/* tensor.c */
const char *aotc_type_name(int32_t dtype);
size_t aotc_type_alignment(int32_t dtype);
/* False where a dimension is negative, or the tensor could be in no machine's memory. */
bool aotc_tensor_bytes(const aotc_tensor *tensor, size_t *bytes);

/* inputs.c */
aotc_status aotc_inputs_check(const aotc_model_info *info, const aotc_tensor *inputs);

/* outputs.c */
aotc_status aotc_outputs_begin(aotc_context *context);
/* Finds the host memory for an output of this shape. */
aotc_status aotc_outputs_place(aotc_context *context, int32_t output, int32_t rank, const int64_t *shape);
/* Hands the results to the caller. */
aotc_status aotc_outputs_finish(aotc_context *context);
/* Makes room for outputs of the sizes just computed, run after run. */
aotc_status aotc_outputs_reserve(aotc_context *context);
void aotc_outputs_close(aotc_context *context);

#endif
