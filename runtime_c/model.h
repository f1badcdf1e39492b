/* How a bundle describes its model to the runtime, and the calls to which its own functions forward. */
#ifndef AOTC_MODEL_H
#define AOTC_MODEL_H

#include "program.h"

/* The words in which a processor reports its features. */
typedef enum {
    AOTC_CPUID_1_ECX,
    AOTC_CPUID_7_EBX,
    AOTC_CPUID_7_ECX,
    AOTC_CPUID_7_1_EAX,
    AOTC_CPUID_EXTENDED_ECX,
    AOTC_HWCAP,
    AOTC_HWCAP2,
    AOTC_CPU_WORDS
} aotc_cpu_word;

typedef struct {
    const char *name;
    aotc_cpu_word word;
    uint8_t bit;
    uint8_t state; /* the bits of XCR0 that it needs */
} aotc_feature;

/* A weight's place among the model's. */
typedef struct {
    uint64_t offset, bytes;
} aotc_extent;

/* A bundle links only the backends that its programs name. */
typedef struct aotc_backend aotc_backend;
extern const aotc_backend aotc_cpu_backend, aotc_hip_backend, aotc_cuda_backend;

/* The model, compiled for one target. */
typedef struct {
    const char *target;
    const aotc_backend *backend;
    aotc_status (*entry)(aotc_run *run);
    int32_t block_count, weight_count, fault_count, feature_count, kernel_count;
    const aotc_extent *weights;
    const char *const *faults;
    const aotc_feature *features; /* CPU */
    const char *const *kernels;   /* GPU, as are the rest */
    const unsigned char *code;
    size_t code_bytes;
} aotc_program;

typedef struct {
    aotc_model_info info;
    const aotc_program *programs; /* one for each target */
    const unsigned char *weights; /* NULL where they are in a file, which ends in the build id */
    uint64_t weight_bytes;
} aotc_model;

typedef struct aotc_context aotc_context;

aotc_status aotc_context_open(const aotc_model *model, const aotc_options *options, aotc_context **context);
aotc_status aotc_context_run(aotc_context *context, const aotc_tensor *inputs, aotc_tensor *outputs,
                             const aotc_run_options *options);
aotc_status aotc_context_prepare(aotc_context *context, const aotc_tensor *inputs, aotc_tensor *outputs,
                                 int64_t state_length);
void aotc_context_reset(aotc_context *context);
const aotc_context_info *aotc_context_describe(const aotc_context *context);
void aotc_context_close(aotc_context *context);
const char *aotc_message(void);

#endif
