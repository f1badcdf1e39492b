/* The part of HIP's module API that the runtime calls, found at run time. It is alike in ROCm 5, 6 and 7. */
#ifndef AOTC_HIP_DRIVER_H
#define AOTC_HIP_DRIVER_H

#include "types.h"

enum { HIP_OUT_OF_MEMORY = 2, HIP_NO_DEVICE = 100 }; /* hipError_t */
enum { HIP_COMPUTE_UNITS = 63 };                     /* hipDeviceAttribute_t */

/* Each returns a hipError_t. Modules, functions and streams are opaque pointers. */
#define HIP_FUNCTIONS(X)                                                                                    \
    X(hipGetDeviceCount, int *count)                                                                        \
    X(hipGetDevice, int *device)                                                                            \
    X(hipSetDevice, int device)                                                                             \
    X(hipDeviceGetName, char *name, int bytes, int device)                                                  \
    X(hipDeviceGetAttribute, int *value, int attribute, int device)                                         \
    X(hipModuleLoadData, void **module, const void *image)                                                  \
    X(hipModuleUnload, void *module)                                                                        \
    X(hipModuleGetFunction, void **function, void *module, const char *name)                                \
    X(hipModuleLaunchKernel, void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,             \
      unsigned block_x, unsigned block_y, unsigned block_z, unsigned lds_bytes, void *stream, void **args,  \
      void **extra)                                                                                         \
    X(hipMalloc, void **memory, size_t bytes)                                                               \
    X(hipFree, void *memory)                                                                                \
    X(hipMemcpyHtoD, void *to, const void *from, size_t bytes)                                              \
    X(hipMemcpyHtoDAsync, void *to, const void *from, size_t bytes, void *stream)                           \
    X(hipMemcpyDtoHAsync, void *to, const void *from, size_t bytes, void *stream)                           \
    X(hipMemcpyDtoDAsync, void *to, const void *from, size_t bytes, void *stream)                           \
    X(hipStreamCreate, void **stream)                                                                       \
    X(hipStreamSynchronize, void *stream)                                                                   \
    X(hipStreamDestroy, void *stream)

typedef struct {
    void *library;
    const char *(*hipGetErrorString)(int error);
#define HIP_FIELD(name, ...) int (*name)(__VA_ARGS__);
    HIP_FUNCTIONS(HIP_FIELD)
} aotc_hip;

/* Calls a function of HIP's, and gives its result as a status. */
#define HIP_CALL(hip, name, ...) aotc_hip_status(hip, #name, (hip)->name(__VA_ARGS__))
aotc_status aotc_hip_status(const aotc_hip *hip, const char *function, int error);

/* Loads each installed HIP library into `hip`, or else the one at `path`, until `use` gives any other status
   than AOTC_UNAVAILABLE: one version may not see a card that another does. */
aotc_status aotc_hip_search(const char *path, aotc_hip *hip, aotc_status (*use)(void *), void *argument);

/* Continues the message with a card's product name, and its target if the driver tells it. */
void aotc_hip_append_card(const aotc_hip *hip, int device);

#endif
