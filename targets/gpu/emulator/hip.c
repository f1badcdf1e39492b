// The exported functions. One lock serializes them, and each finishes its work before it returns.
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launch.h"
#include "wave.h"

#define EXPORT [[gnu::visibility("default")]]
#define REQUIRE(pointer) TRY((pointer) ? SUCCESS : fail(INVALID_VALUE, "%s: " #pointer " is null", __func__))

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static void unlock(int *) { pthread_mutex_unlock(&mutex); }
#define LOCK_UNTIL_RETURN [[gnu::cleanup(unlock), maybe_unused]] int lock_ = pthread_mutex_lock(&mutex)

static thread_local int current_device;
static thread_local Observer *observer;

// Devices

EXPORT Status hipInit(unsigned flags) {
    return flags ? fail(INVALID_VALUE, "hipInit takes no flags") : count_devices(&(int){});
}

EXPORT Status hipRuntimeGetVersion(int *version) {
    REQUIRE(version);
    *version = 60300000; // 6.3.0
    return SUCCESS;
}

EXPORT const char *hipGetErrorString(Status status) { return describe_status(status); }

EXPORT Status hipGetDeviceCount(int *count) {
    REQUIRE(count);
    return count_devices(count);
}

EXPORT Status hipSetDevice(int ordinal) {
    TRY(find_device(ordinal, &(Device){}));
    current_device = ordinal;
    return SUCCESS;
}

EXPORT Status hipDeviceGet(int *device, int ordinal) {
    REQUIRE(device);
    TRY(find_device(ordinal, &(Device){}));
    *device = ordinal;
    return SUCCESS;
}

EXPORT Status hipGetDevice(int *device) { return hipDeviceGet(device, current_device); }

EXPORT Status hipDeviceGetName(char *name, int size, int ordinal) {
    Device device;
    REQUIRE(name);
    TRY(find_device(ordinal, &device));
    if (size < 1)
        return fail(INVALID_VALUE, "a name does not fit in %d bytes", size);
    snprintf(name, size, "Emulated %s", device.processor);
    return SUCCESS;
}

EXPORT Status hipDeviceGetAttribute(int *value, int attribute, int ordinal) {
    enum {
        MAX_THREADS_PER_BLOCK = 56,
        MULTIPROCESSOR_COUNT = 63,
        MAX_SHARED_MEMORY_PER_BLOCK = 74,
        WARP_SIZE = 87
    };
    Device device;
    REQUIRE(value);
    TRY(find_device(ordinal, &device));
    switch (attribute) {
    case MAX_THREADS_PER_BLOCK: *value = MAX_WORKGROUP_SIZE; break;
    case MULTIPROCESSOR_COUNT: *value = device.compute_units; break;
    case MAX_SHARED_MEMORY_PER_BLOCK: *value = MAX_LDS_BYTES; break;
    case WARP_SIZE: *value = LANES; break;
    default: return fail(INVALID_VALUE, "device attribute %d is not emulated", attribute);
    }
    return SUCCESS;
}

EXPORT Status hipDeviceSynchronize(void) {
    LOCK_UNTIL_RETURN;
    return find_device(current_device, &(Device){});
}

// Streams

typedef struct Stream {
    int device;
    struct Stream *next;
} Stream;

static Stream *streams;

static Stream **link_to(const Stream *stream) {
    Stream **link = &streams;
    while (*link && *link != stream)
        link = &(*link)->next;
    return link;
}

// A null stream is the device's own.
static Status check_stream(const Stream *stream) {
    return !stream || *link_to(stream) ? SUCCESS : fail(INVALID_HANDLE, "that stream does not exist");
}

EXPORT Status hipStreamCreate(Stream **stream) {
    LOCK_UNTIL_RETURN;
    REQUIRE(stream);
    TRY(find_device(current_device, &(Device){}));
    if (!(*stream = malloc(sizeof(Stream))))
        return fail(OUT_OF_MEMORY, "no memory for a stream");
    **stream = (Stream){current_device, streams};
    streams = *stream;
    return SUCCESS;
}

EXPORT Status hipStreamDestroy(Stream *stream) {
    LOCK_UNTIL_RETURN;
    REQUIRE(stream);
    TRY(check_stream(stream));
    *link_to(stream) = stream->next;
    free(stream);
    return SUCCESS;
}

EXPORT Status hipStreamSynchronize(Stream *stream) {
    LOCK_UNTIL_RETURN;
    return check_stream(stream);
}

// Memory

static Status allocate_for_caller(MemoryKind kind, void **pointer, size_t size) {
    LOCK_UNTIL_RETURN;
    REQUIRE(pointer);
    *pointer = NULL;
    TRY(find_device(current_device, &(Device){}));
    Region region = {};
    if (size)
        TRY(allocate(kind, current_device, size, &region));
    *pointer = (void *)region.address;
    return SUCCESS;
}

static Status free_for_caller(MemoryKind kind, void *pointer) {
    LOCK_UNTIL_RETURN;
    return pointer ? deallocate(kind, (uintptr_t)pointer) : SUCCESS;
}

EXPORT Status hipMalloc(void **pointer, size_t size) {
    return allocate_for_caller(DEVICE_MEMORY, pointer, size);
}
EXPORT Status hipFree(void *pointer) { return free_for_caller(DEVICE_MEMORY, pointer); }

EXPORT Status hipHostMalloc(void **pointer, size_t size, [[maybe_unused]] unsigned flags) {
    return allocate_for_caller(HOST_MEMORY, pointer, size);
}
EXPORT Status hipHostFree(void *pointer) { return free_for_caller(HOST_MEMORY, pointer); }

typedef enum { ON_HOST, ON_DEVICE } Side;

// Replaces a caller's pointer with the host's address for it.
static Status translate(void **pointer, size_t size, Side side) {
    u64 address = (uintptr_t)*pointer;
    const Region *region = find_region(address, 1);
    if (side == ON_HOST && (!address || (region && region->kind != HOST_MEMORY)))
        return fail(INVALID_VALUE, "0x%" PRIx64 " is not an address on the host", address);
    if (side == ON_HOST && !region)
        return SUCCESS;
    if (!region || !region_holds(region, address, size)) {
        char place[160];
        describe_address(address, place, sizeof place);
        return fail(INVALID_VALUE, "a transfer of %zu bytes reaches outside any allocation, from %s", size,
                    place);
    }
    *pointer = region->data + (address - region->address);
    return SUCCESS;
}

static Status copy(void *to, Side to_side, void *from, Side from_side, size_t size, Stream *stream) {
    LOCK_UNTIL_RETURN;
    TRY(check_stream(stream));
    if (size == 0)
        return SUCCESS;
    TRY(translate(&to, size, to_side));
    TRY(translate(&from, size, from_side));
    memmove(to, from, size);
    return SUCCESS;
}

#define COPY(name, to_side, from_side)                                             \
    EXPORT Status name##Async(void *to, void *from, size_t size, Stream *stream) { \
        return copy(to, to_side, from, from_side, size, stream);                   \
    }                                                                              \
    EXPORT Status name(void *to, void *from, size_t size) { return name##Async(to, from, size, NULL); }
COPY(hipMemcpyHtoD, ON_DEVICE, ON_HOST)
COPY(hipMemcpyDtoH, ON_HOST, ON_DEVICE)
COPY(hipMemcpyDtoD, ON_DEVICE, ON_DEVICE)

EXPORT Status hipMemsetD8Async(void *to, unsigned char value, size_t size, Stream *stream) {
    LOCK_UNTIL_RETURN;
    TRY(check_stream(stream));
    if (size == 0)
        return SUCCESS;
    TRY(translate(&to, size, ON_DEVICE));
    memset(to, value, size);
    return SUCCESS;
}

EXPORT Status hipMemsetD8(void *to, unsigned char value, size_t size) {
    return hipMemsetD8Async(to, value, size, NULL);
}

// Modules

EXPORT Status hipModuleLoadData(Module **module, const void *image) {
    LOCK_UNTIL_RETURN;
    Device device;
    REQUIRE(module);
    REQUIRE(image);
    TRY(find_device(current_device, &device));
    return load_module(image, &device, module);
}

EXPORT Status hipModuleUnload(Module *module) {
    LOCK_UNTIL_RETURN;
    return unload_module(module);
}

EXPORT Status hipModuleGetFunction(const Kernel **function, Module *module, const char *name) {
    LOCK_UNTIL_RETURN;
    REQUIRE(function);
    REQUIRE(name);
    return find_kernel(module, name, function);
}

EXPORT Status hipModuleLaunchKernel(const Kernel *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                    unsigned block_x, unsigned block_y, unsigned block_z,
                                    unsigned dynamic_lds, Stream *stream, void **arguments, void **extra) {
    LOCK_UNTIL_RETURN;
    TRY(check_kernel(function));
    TRY(check_stream(stream));
    if (extra)
        return fail(NOT_SUPPORTED, "pass the arguments as kernelParams, not as extra");
    int device = function->module->image.device;
    if (device != current_device || (stream && stream->device != device))
        return fail(INVALID_DEVICE,
                    "kernel %s is loaded on device %d, which is not the thread's or the stream's",
                    function->info->name, device);
    Geometry geometry = {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, dynamic_lds};
    return launch_kernel(function, geometry, arguments, observer);
}

// Not HIP's: from now on, each launch by this thread is counted and reported. Null ends that.
EXPORT void aotc_emulator_observe(Observer *function) { observer = function; }

// Not HIP's: writes the text of the instruction at `words`, and returns its size in words.
EXPORT int aotc_emulator_disassemble(const u32 words[static MAX_INSTRUCTION_WORDS], char *text, size_t size) {
    Instruction instruction = decode(words);
    disassemble(&instruction, text, size);
    return instruction.size;
}
