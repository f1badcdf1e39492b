/* The calls that the runtime makes to a GPU's driver, which it finds at run time. HIP's module API (alike in
   ROCm 5, 6 and 7) mirrors CUDA's driver API, so one table serves both. */
#ifndef AOTC_GPU_DRIVER_H
#define AOTC_GPU_DRIVER_H

#include <stdbool.h>

#include "model.h"

/* Our name, HIP's, CUDA's, and the parameters. `_` marks a function that we do not need of that vendor.
   Each returns an error number, but for hipGetErrorString. Handles and device addresses take 8 bytes. */
#define GPU_FUNCTIONS(X)                                                                                     \
    X(hip_error_text, hipGetErrorString, _, int error)                                                       \
    X(cuda_error_text, _, cuGetErrorString, int error, const char **text)                                    \
    X(initialize, _, cuInit, unsigned flags)                                                                 \
    X(count_devices, hipGetDeviceCount, cuDeviceGetCount, int *count)                                        \
    X(find_device, hipDeviceGet, cuDeviceGet, int *device, int number)                                       \
    X(device_name, hipDeviceGetName, cuDeviceGetName, char *name, int bytes, int device)                     \
    X(device_attribute, hipDeviceGetAttribute, cuDeviceGetAttribute, int *value, int attribute, int device)  \
    X(get_device, hipGetDevice, _, int *device)                                                              \
    X(set_device, hipSetDevice, _, int device)                                                               \
    X(retain_context, _, cuDevicePrimaryCtxRetain, void **context, int device)                               \
    X(release_context, _, cuDevicePrimaryCtxRelease_v2, int device)                                          \
    X(push_context, _, cuCtxPushCurrent_v2, void *context)                                                   \
    X(pop_context, _, cuCtxPopCurrent_v2, void **context)                                                    \
    X(load_module, hipModuleLoadData, cuModuleLoadData, void **module, const void *image)                    \
    X(unload_module, hipModuleUnload, cuModuleUnload, void *module)                                          \
    X(find_kernel, hipModuleGetFunction, cuModuleGetFunction, void **kernel, void *module, const char *name) \
    X(launch, hipModuleLaunchKernel, cuLaunchKernel, void *kernel, unsigned grid_x, unsigned grid_y,         \
      unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z, unsigned lds_bytes,             \
      void *stream, void **args, void **extra)                                                               \
    X(allocate, hipMalloc, cuMemAlloc_v2, void **memory, size_t bytes)                                       \
    X(deallocate, hipFree, cuMemFree_v2, void *memory)                                                       \
    X(find_allocation, hipMemGetAddressRange, cuMemGetAddressRange_v2, void **start, size_t *bytes,          \
      void *address)                                                                                         \
    X(allocate_pinned, hipHostMalloc, cuMemHostAlloc, void **memory, size_t bytes, unsigned flags)           \
    X(deallocate_pinned, hipHostFree, cuMemFreeHost, void *memory)                                           \
    X(upload, hipMemcpyHtoDAsync, cuMemcpyHtoDAsync_v2, void *to, const void *from, size_t bytes,            \
      void *stream)                                                                                          \
    X(download, hipMemcpyDtoHAsync, cuMemcpyDtoHAsync_v2, void *to, const void *from, size_t bytes,          \
      void *stream)                                                                                          \
    X(copy, hipMemcpyDtoDAsync, cuMemcpyDtoDAsync_v2, void *to, const void *from, size_t bytes,              \
      void *stream)                                                                                          \
    X(create_stream, hipStreamCreateWithFlags, cuStreamCreate, void **stream, unsigned flags)                \
    X(destroy_stream, hipStreamDestroy, cuStreamDestroy_v2, void *stream)                                    \
    X(synchronize, hipStreamSynchronize, cuStreamSynchronize, void *stream)                                  \
    X(create_event, hipEventCreateWithFlags, cuEventCreate, void **event, unsigned flags)                    \
    X(destroy_event, hipEventDestroy, cuEventDestroy_v2, void *event)                                        \
    X(record_event, hipEventRecord, cuEventRecord, void *event, void *stream)                                \
    X(follow_event, hipStreamWaitEvent, cuStreamWaitEvent, void *stream, void *event, unsigned flags)        \
    /* An old driver may lack those from here on. */                                                         \
    X(begin_capture, hipStreamBeginCapture, cuStreamBeginCapture_v2, void *stream, int mode)                 \
    X(end_capture, hipStreamEndCapture, cuStreamEndCapture, void *stream, void **graph)                      \
    X(list_nodes, hipGraphGetNodes, cuGraphGetNodes, void *graph, void **nodes, size_t *count)               \
    X(destroy_graph, hipGraphDestroy, cuGraphDestroy, void *graph)                                           \
    X(instantiate, hipGraphInstantiateWithFlags, cuGraphInstantiateWithFlags, void **executable,             \
      void *graph, unsigned long long flags)                                                                 \
    X(replay, hipGraphLaunch, cuGraphLaunch, void *executable, void *stream)                                 \
    X(destroy_executable, hipGraphExecDestroy, cuGraphExecDestroy, void *executable)

/* The vendors number these alike. */
enum { GPU_STREAM_NON_BLOCKING = 1, GPU_EVENT_UNTIMED = 2, GPU_CAPTURE_RELAXED = 2 };
enum {
    GPU_OUT_OF_MEMORY = 2,
    GPU_DEINITIALIZED = 4,
    GPU_NO_DEVICE = 100,
    GPU_BAD_MEMORY = 214,
    GPU_ILLEGAL_ADDRESS = 700,
    GPU_TIMED_OUT = 702,
    GPU_CONTEXT_DESTROYED = 709,
    GPU_LAUNCH_FAILED = 719
};
/* And these not. */
enum { HIP_COMPUTE_UNITS = 63, CUDA_COMPUTE_UNITS = 16, CUDA_MAJOR = 75, CUDA_MINOR = 76 };
enum { CUDA_STUB_LIBRARY = 34, CUDA_PTX_TOO_NEW = 222 };

typedef struct aotc_vendor aotc_vendor;

typedef struct {
#define GPU_FIELD(name, hip, cuda, ...) int (*name)(__VA_ARGS__);
    GPU_FUNCTIONS(GPU_FIELD)
    const aotc_vendor *vendor;
    void *library;
    bool has_graphs;
} aotc_driver;

/* A context's hold on a card. */
typedef struct {
    int number, device;
    int callers_device; /* HIP */
    void *context;      /* CUDA */
} aotc_card;

/* All that differs between the vendors. */
struct aotc_vendor {
    const char *name, *api; /* "AMD" and "HIP" */
    const char *variable;         /* that names the library */
    const char *advice;           /* for when no library loads */
    const char *const *libraries; /* newest first, and then NULL */
    const char *root_variable, *root; /* prefixes to look in too, or NULL */
    const char *symbols;              /* in the order of GPU_FUNCTIONS, each ending in a NUL */
    int compute_units;                /* the attribute's number */
    uint64_t most_threads;            /* in one launch */

    const char *(*error_text)(const aotc_driver *driver, int error);
    /* Fails with AOTC_UNAVAILABLE, and says why, where there is no card. */
    aotc_status (*count_cards)(const aotc_driver *driver, int *count);
    /* Continues the message with a card's target, if the driver tells it. */
    void (*append_target)(const aotc_driver *driver, int device);
    /* `acquire` and `load` fail with AOTC_UNAVAILABLE where the card does not take the program. */
    aotc_status (*acquire)(const aotc_driver *driver, const aotc_program *program, aotc_card *card);
    void (*release)(const aotc_driver *driver, aotc_card *card);
    /* Between these two, the thread's calls go to the card. */
    aotc_status (*enter)(const aotc_driver *driver, aotc_card *card);
    void (*leave)(const aotc_driver *driver, aotc_card *card);
    /* `copy` gets any memory from malloc that must outlive the module. */
    aotc_status (*load)(const aotc_driver *driver, const aotc_program *program, void **module, void **copy);
};

/* Calls a function of the driver's, and gives its result as a status. */
#define GPU_CALL(driver, name, ...) \
    aotc_driver_status(driver, offsetof(aotc_driver, name), (driver)->name(__VA_ARGS__))
aotc_status aotc_driver_status(const aotc_driver *driver, size_t field, int error);

/* Loads each of the vendor's installed libraries into `driver`, or else the one at `path`, until `use` gives
   any other status than AOTC_UNAVAILABLE: one version may not see a card that another does. */
aotc_status aotc_driver_search(aotc_driver *driver, const char *path, aotc_status (*use)(void *),
                               void *argument);

/* An environment variable, or NULL if it is unset or empty. */
const char *aotc_variable(const char *name);

#endif
