// The exported functions of HIP's that CUDA's are made of.
#pragma once

#include "streams.h"

#define EXPORT [[gnu::visibility("default")]]
#define REQUIRE(pointer) TRY((pointer) ? SUCCESS : fail(INVALID_VALUE, "%s: " #pointer " is null", __func__))

EXPORT Status hipInit(unsigned flags);
EXPORT Status hipGetDeviceCount(int *count);
EXPORT Status hipSetDevice(int ordinal);
EXPORT Status hipDeviceGet(int *device, int ordinal);
EXPORT Status hipDeviceGetName(char *name, int size, int ordinal);
EXPORT Status hipStreamCreateWithFlags(Stream **stream, unsigned flags);
EXPORT Status hipStreamDestroy(Stream *stream);
EXPORT Status hipStreamSynchronize(Stream *stream);
EXPORT Status hipStreamWaitEvent(Stream *stream, Event *event, unsigned flags);
EXPORT Status hipEventCreateWithFlags(Event **event, unsigned flags);
EXPORT Status hipEventRecord(Event *event, Stream *stream);
EXPORT Status hipEventDestroy(Event *event);
EXPORT Status hipStreamBeginCapture(Stream *stream, int mode);
EXPORT Status hipStreamEndCapture(Stream *stream, Graph **graph);
EXPORT Status hipGraphGetNodes(Graph *graph, void **nodes, size_t *count);
EXPORT Status hipGraphInstantiateWithFlags(Graph **executable, Graph *graph, unsigned long long flags);
EXPORT Status hipGraphLaunch(Graph *executable, Stream *stream);
EXPORT Status hipGraphDestroy(Graph *graph);
EXPORT Status hipMalloc(void **pointer, size_t size);
EXPORT Status hipFree(void *pointer);
EXPORT Status hipMemGetAddressRange(u64 *start, size_t *size, void *pointer);
EXPORT Status hipHostMalloc(void **pointer, size_t size, unsigned flags);
EXPORT Status hipHostFree(void *pointer);
EXPORT Status hipMemcpyHtoDAsync(void *to, void *from, size_t size, Stream *stream);
EXPORT Status hipMemcpyDtoHAsync(void *to, void *from, size_t size, Stream *stream);
EXPORT Status hipMemcpyDtoDAsync(void *to, void *from, size_t size, Stream *stream);
EXPORT Status hipModuleUnload(Module *module);
EXPORT Status hipModuleGetFunction(const Kernel **function, Module *module, const char *name);
EXPORT Status hipModuleLaunchKernel(const Kernel *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                    unsigned block_x, unsigned block_y, unsigned block_z,
                                    unsigned dynamic_lds, Stream *stream, void **arguments, void **extra);

// As hipModuleLoadData, but as if the current device had this processor.
Status load_module_for(const char *processor, Module **module, const void *image);
