// CUDA's driver API, on HIP's functions. PTX is translated into AMD code by ptx.py, which must be at hand.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hip.h"

enum { MOST_DEVICES = 64, DEEPEST_STACK = 8 };

// Gives a code object that stays valid, or else null and a reason.
typedef const void *Translator(const char *ptx, char *reason, size_t size);

static Translator *_Atomic translator;
static _Atomic bool is_initialized;
static _Atomic int references[MOST_DEVICES]; // a primary context is the address of its count
static thread_local _Atomic int *stack[DEEPEST_STACK];
static thread_local int depth;

// Not CUDA's.
EXPORT void aotc_emulator_translate_with(Translator *function) { translator = function; }

static Status check_initialized(void) {
    return is_initialized ? SUCCESS : fail(NOT_INITIALIZED, "cuInit has not been called");
}

static Status use_context(void) {
    if (!depth || !*stack[depth - 1])
        return fail(INVALID_CONTEXT, "the thread has no current context");
    return hipSetDevice(stack[depth - 1] - references);
}

static Status capability_of(int ordinal, int *capability) {
    Device device;
    TRY(check_initialized());
    TRY(find_device(ordinal, &device));
    if (ordinal >= MOST_DEVICES || sscanf(device.processor, "sm_%d", capability) != 1)
        return fail(NO_DEVICE, "device %d is a %s, not one of NVIDIA's", ordinal, device.processor);
    return SUCCESS;
}

EXPORT Status cuInit(unsigned flags) {
    TRY(hipInit(flags));
    is_initialized = true;
    return SUCCESS;
}

EXPORT Status cuGetErrorString(Status status, const char **text) {
    *text = describe_status(status);
    return SUCCESS;
}

EXPORT Status cuDeviceGetAttribute(int *value, int attribute, int ordinal) {
    enum { MULTIPROCESSOR_COUNT = 16, MAJOR = 75, MINOR = 76 };
    Device device;
    int capability;
    TRY(capability_of(ordinal, &capability));
    TRY(find_device(ordinal, &device));
    switch (attribute) {
    case MULTIPROCESSOR_COUNT: *value = device.compute_units; break;
    case MAJOR: *value = capability / 10; break;
    case MINOR: *value = capability % 10; break;
    default: return fail(INVALID_VALUE, "device attribute %d is not emulated", attribute);
    }
    return SUCCESS;
}

EXPORT Status cuDevicePrimaryCtxRetain(_Atomic int **context, int ordinal) {
    TRY(capability_of(ordinal, &(int){}));
    ++*(*context = &references[ordinal]);
    return SUCCESS;
}

EXPORT Status cuDevicePrimaryCtxRelease_v2(int ordinal) {
    if (ordinal < 0 || ordinal >= MOST_DEVICES || !references[ordinal])
        return fail(INVALID_CONTEXT, "device %d has no context to release", ordinal);
    references[ordinal]--;
    return SUCCESS;
}

EXPORT Status cuDevicePrimaryCtxGetState(int ordinal, unsigned *flags, int *is_active) {
    TRY(capability_of(ordinal, &(int){}));
    *flags = 0, *is_active = references[ordinal] > 0;
    return SUCCESS;
}

EXPORT Status cuCtxPushCurrent_v2(_Atomic int *context) {
    REQUIRE(context);
    if (depth == DEEPEST_STACK)
        return fail(INVALID_CONTEXT, "contexts are pushed, and never popped");
    stack[depth++] = context;
    return SUCCESS;
}

EXPORT Status cuCtxPopCurrent_v2(_Atomic int **context) {
    if (!depth)
        return fail(INVALID_CONTEXT, "the thread has no context to pop");
    *context = stack[--depth];
    return hipSetDevice(0);
}

EXPORT Status cuModuleLoadData(Module **module, const char *ptx) {
    char reason[MESSAGE_SIZE / 2] = "";
    int capability, needed;
    TRY(use_context());
    TRY(capability_of(stack[depth - 1] - references, &capability));
    const char *target = strstr(ptx, ".target sm_");
    if (!target || sscanf(target, ".target sm_%d", &needed) != 1 || needed > capability)
        return fail(INVALID_PTX, "the image is not PTX for sm_%d or earlier", capability);
    if (!translator)
        return fail(NOT_SUPPORTED, "PTX is emulated only under --emulate, or aotc.load(emulate=True)");
    const void *code = translator(ptx, reason, sizeof reason);
    return code ? load_module_for("gfx1031", module, code) : fail(INVALID_PTX, "%s", reason);
}

#define LIKE_HIP(cuda, hip, check, parameters, ...) \
    EXPORT Status cuda parameters {                 \
        TRY(check());                               \
        return hip(__VA_ARGS__);                    \
    }
#define COPY_LIKE_HIP(way)                                              \
    LIKE_HIP(cuMemcpy##way##Async_v2, hipMemcpy##way##Async, use_context, \
             (void *to, void *from, size_t size, Stream *s), to, from, size, s)

LIKE_HIP(cuDeviceGetCount, hipGetDeviceCount, check_initialized, (int *count), count)
LIKE_HIP(cuDeviceGet, hipDeviceGet, check_initialized, (int *device, int ordinal), device, ordinal)
LIKE_HIP(cuDeviceGetName, hipDeviceGetName, check_initialized, (char *name, int n, int d), name, n, d)
LIKE_HIP(cuStreamCreate, hipStreamCreateWithFlags, use_context, (Stream **s, unsigned flags), s, flags)
LIKE_HIP(cuStreamDestroy_v2, hipStreamDestroy, use_context, (Stream *s), s)
LIKE_HIP(cuStreamSynchronize, hipStreamSynchronize, use_context, (Stream *s), s)
LIKE_HIP(cuStreamWaitEvent, hipStreamWaitEvent, use_context, (Stream *s, Event *e, unsigned f), s, e, f)
LIKE_HIP(cuEventCreate, hipEventCreateWithFlags, use_context, (Event **e, unsigned flags), e, flags)
LIKE_HIP(cuEventRecord, hipEventRecord, use_context, (Event *e, Stream *s), e, s)
LIKE_HIP(cuEventDestroy_v2, hipEventDestroy, use_context, (Event *e), e)
LIKE_HIP(cuStreamBeginCapture_v2, hipStreamBeginCapture, use_context, (Stream *s, int mode), s, mode)
LIKE_HIP(cuStreamEndCapture, hipStreamEndCapture, use_context, (Stream *s, Graph **g), s, g)
LIKE_HIP(cuGraphGetNodes, hipGraphGetNodes, use_context, (Graph *g, void **nodes, size_t *n), g, nodes, n)
LIKE_HIP(cuGraphInstantiateWithFlags, hipGraphInstantiateWithFlags, use_context,
         (Graph **executable, Graph *g, unsigned long long flags), executable, g, flags)
LIKE_HIP(cuGraphLaunch, hipGraphLaunch, use_context, (Graph *g, Stream *s), g, s)
LIKE_HIP(cuGraphDestroy, hipGraphDestroy, use_context, (Graph *g), g)
LIKE_HIP(cuGraphExecDestroy, hipGraphDestroy, use_context, (Graph *g), g)
LIKE_HIP(cuMemAlloc_v2, hipMalloc, use_context, (void **pointer, size_t size), pointer, size)
LIKE_HIP(cuMemFree_v2, hipFree, use_context, (void *pointer), pointer)
LIKE_HIP(cuMemGetAddressRange_v2, hipMemGetAddressRange, use_context, (u64 *s, size_t *n, void *p), s, n, p)
LIKE_HIP(cuMemHostAlloc, hipHostMalloc, use_context, (void **p, size_t size, unsigned flags), p, size, flags)
LIKE_HIP(cuMemFreeHost, hipHostFree, use_context, (void *pointer), pointer)
COPY_LIKE_HIP(HtoD)
COPY_LIKE_HIP(DtoH)
COPY_LIKE_HIP(DtoD)
LIKE_HIP(cuModuleUnload, hipModuleUnload, use_context, (Module *m), m)
LIKE_HIP(cuModuleGetFunction, hipModuleGetFunction, use_context,
         (const Kernel **function, Module *m, const char *name), function, m, name)
LIKE_HIP(cuLaunchKernel, hipModuleLaunchKernel, use_context,
         (const Kernel *f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
          unsigned lds, Stream *s, void **arguments, void **extra),
         f, gx, gy, gz, bx, by, bz, lds, s, arguments, extra)
