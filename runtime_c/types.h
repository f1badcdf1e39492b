/* The types that all aotc bundles share. Their sizes and numbers never change. */
#ifndef AOTC_TYPES_H
#define AOTC_TYPES_H

#include <stddef.h>
#include <stdint.h>

typedef int aotc_status;
enum {
    AOTC_OK = 0,
    AOTC_INVALID_ARGUMENT = 1, /* a NULL, misaligned or overlapping pointer, or a bad option */
    AOTC_INVALID_INPUT = 2,    /* an input's type, shape, size or values */
    AOTC_SHORT_OUTPUT = 3,     /* each output now holds the shape and `nbytes` that it needs */
    AOTC_OUT_OF_MEMORY = 4,
    AOTC_UNAVAILABLE = 5,      /* this machine can run none of the bundle's targets */
    AOTC_BAD_WEIGHTS = 6,      /* the weights file is missing, or belongs to another build */
    AOTC_SYSTEM_ERROR = 7,     /* the system refused a thread */
    AOTC_DEVICE_ERROR = 8,     /* a call to the GPU driver failed */
    AOTC_DEVICE_OUT_OF_MEMORY = 9,
    AOTC_DEVICE_LOST = 10      /* the card faulted or was reset, and takes no more work from this process */
};

/* ONNX's numbers. A type narrower than a byte takes a byte for each element, in its low bits. */
enum {
    AOTC_FLOAT32 = 1,
    AOTC_UINT8 = 2,
    AOTC_INT8 = 3,
    AOTC_UINT16 = 4,
    AOTC_INT16 = 5,
    AOTC_INT32 = 6,
    AOTC_INT64 = 7,
    AOTC_BOOL = 9,
    AOTC_FLOAT16 = 10,
    AOTC_FLOAT64 = 11,
    AOTC_UINT32 = 12,
    AOTC_UINT64 = 13,
    AOTC_COMPLEX64 = 14,
    AOTC_COMPLEX128 = 15,
    AOTC_BFLOAT16 = 16,
    AOTC_FLOAT8_E4M3FN = 17,
    AOTC_FLOAT8_E4M3FNUZ = 18,
    AOTC_FLOAT8_E5M2 = 19,
    AOTC_FLOAT8_E5M2FNUZ = 20,
    AOTC_UINT4 = 21,
    AOTC_INT4 = 22,
    AOTC_FLOAT4_E2M1FN = 23,
    AOTC_FLOAT8_E8M0FNU = 24,
    AOTC_UINT2 = 25,
    AOTC_INT2 = 26,
    AOTC_FLOAT6_E2M3FN = 27,
    AOTC_FLOAT6_E3M2FN = 28
};

#define AOTC_MAX_RANK 8

enum { AOTC_HOST_MEMORY = 0, AOTC_DEVICE_MEMORY = 1 };

/* Dense and row-major, at its type's natural alignment. */
typedef struct {
    void *data;
    size_t nbytes;
    int32_t dtype;
    int32_t rank;
    int64_t shape[AOTC_MAX_RANK];
    int32_t memory; /* AOTC_HOST_MEMORY, or for a GPU target AOTC_DEVICE_MEMORY */
} aotc_tensor;

/* The value of `aotc_options.device` that picks card number `n`. */
#define AOTC_DEVICE(n) ((n) + 1)

/* All zeros means the defaults. */
typedef struct {
    int32_t threads;          /* 0: one for each core that the process may use */
    int32_t device;           /* AOTC_DEVICE(n). 0: the compatible card with the most compute units */
    const char *target;       /* NULL: the first of the bundle's targets that this machine can run */
    const char *weights_path; /* NULL: NAME.weights, beside the library */
    const char *driver_path;  /* the GPU driver's library. NULL: search for it */
    uint64_t reserved[12];
} aotc_options;

/* For one run. All zeros means the defaults. */
typedef struct {
    /* Called for each output whose buffer is NULL or short, once its type, shape and `nbytes` are filled in.
       It sets `data`, which then belongs to the caller, or leaves it NULL to fail the run. */
    void (*allocate)(aotc_tensor *output, void *user);
    void *user;
    /* `step_count` counters, to which the run adds the time that each kernel takes. */
    int64_t *step_nanoseconds;
    /* Three counters for each step. To those of a fused group's last step, the run adds 1, the group's
       floating-point operations and the bytes of its tensors, at the sizes of this run. */
    int64_t *step_work;
    /* A hipStream_t or CUstream on the context's card, for the run's work. If every output is in device memory
       and the model checks no index, the run returns once that work is queued. */
    void *stream;
    uint64_t reserved[11];
} aotc_run_options;

/* What `open` chose. */
typedef struct {
    const char *target;
    const char *skipped; /* why each target before that one cannot run here; "" if it is the first */
    int32_t threads; /* that CPU kernels get */
    int32_t device;  /* the card's number; -1 on a CPU */
    uint64_t reserved[8];
} aotc_context_info;

typedef struct {
    const char *name;
    int32_t dtype;
    int32_t rank;                         /* -1 where it depends on the inputs */
    int64_t shape[AOTC_MAX_RANK];         /* -1 for an open dimension */
    const char *dim_names[AOTC_MAX_RANK]; /* the model's name for an open dimension, or NULL */
    uint64_t reserved[4];
} aotc_tensor_info;

typedef struct {
    const char *name;
    const char *build_id;
    int32_t input_count, output_count, target_count;
    int32_t step_count; /* the most that any of its targets has */
    const aotc_tensor_info *inputs, *outputs;
    const char *const *targets;
    int32_t state_count; /* the tensors that stay in the context, and are neither inputs nor outputs */
    uint64_t reserved[7];
} aotc_model_info;

#endif
