// HIP's exported functions. One lock serializes them.
#include "hip.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "wave.h"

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

// Only the name and the processor, where version 5's properties have them.
EXPORT Status hipGetDeviceProperties(char *properties, int ordinal) {
    enum { NAME_BYTES = 256, PROCESSOR = 396 };
    Device device;
    TRY(hipDeviceGetName(properties, NAME_BYTES, ordinal));
    TRY(find_device(ordinal, &device));
    strcpy(properties + PROCESSOR, device.processor);
    return SUCCESS;
}

EXPORT Status hipDeviceSynchronize(void) {
    LOCK_UNTIL_RETURN;
    TRY(find_device(current_device, &(Device){}));
    return finish_all_streams();
}

// Streams and events

EXPORT Status hipStreamCreateWithFlags(Stream **stream, [[maybe_unused]] unsigned flags) {
    LOCK_UNTIL_RETURN;
    REQUIRE(stream);
    TRY(find_device(current_device, &(Device){}));
    return create_stream(current_device, stream);
}

EXPORT Status hipStreamCreate(Stream **stream) { return hipStreamCreateWithFlags(stream, 0); }

EXPORT Status hipStreamDestroy(Stream *stream) {
    LOCK_UNTIL_RETURN;
    REQUIRE(stream);
    return destroy_stream(stream);
}

EXPORT Status hipStreamSynchronize(Stream *stream) {
    LOCK_UNTIL_RETURN;
    return finish_stream(stream);
}

static Status submit(Stream *stream, Task task) {
    LOCK_UNTIL_RETURN;
    return enqueue(stream, &task, NULL);
}

EXPORT Status hipEventCreateWithFlags(Event **event, [[maybe_unused]] unsigned flags) {
    REQUIRE(event);
    return (*event = calloc(1, sizeof(Event))) ? SUCCESS : fail(OUT_OF_MEMORY, "no memory for an event");
}

EXPORT Status hipEventDestroy(Event *event) {
    free(event);
    return SUCCESS;
}

EXPORT Status hipEventRecord(Event *event, Stream *stream) {
    LOCK_UNTIL_RETURN;
    REQUIRE(event);
    TRY(check_stream(stream));
    *event = stream ? (Event){stream->id, stream->done + stream->queue.count} : (Event){};
    return SUCCESS;
}

EXPORT Status hipStreamWaitEvent(Stream *stream, Event *event, [[maybe_unused]] unsigned flags) {
    REQUIRE(event);
    return submit(stream, (Task){FOLLOW, .event = *event});
}

// Graphs

static _Atomic u64 replays;

static Status create_graph(Graph **graph) {
    return (*graph = calloc(1, sizeof(Graph))) ? SUCCESS : fail(OUT_OF_MEMORY, "no memory for a graph");
}

EXPORT Status hipStreamBeginCapture(Stream *stream, [[maybe_unused]] int mode) {
    LOCK_UNTIL_RETURN;
    REQUIRE(stream);
    TRY(check_stream(stream));
    return stream->capture ? fail(INVALID_VALUE, "the stream is captured already")
                           : create_graph(&stream->capture);
}

EXPORT Status hipStreamEndCapture(Stream *stream, Graph **graph) {
    LOCK_UNTIL_RETURN;
    REQUIRE(stream);
    TRY(check_stream(stream));
    REQUIRE(stream->capture);
    *graph = stream->capture;
    stream->capture = NULL;
    return SUCCESS;
}

EXPORT Status hipGraphGetNodes(Graph *graph, void **nodes, size_t *count) {
    REQUIRE(graph);
    *count = graph->count;
    return nodes ? fail(NOT_SUPPORTED, "a graph's nodes can only be counted") : SUCCESS;
}

EXPORT Status hipGraphInstantiateWithFlags(Graph **executable, Graph *graph,
                                           [[maybe_unused]] unsigned long long flags) {
    REQUIRE(graph);
    TRY(create_graph(executable));
    return copy_graph(graph, *executable);
}

EXPORT Status hipGraphLaunch(Graph *executable, Stream *stream) {
    LOCK_UNTIL_RETURN;
    REQUIRE(executable);
    replays++;
    for (Task *task = executable->first; task; task = task->next) {
        task->observer = observer;
        TRY(enqueue(stream, task, task->arguments));
    }
    return SUCCESS;
}

EXPORT Status hipGraphDestroy(Graph *graph) {
    REQUIRE(graph);
    clear_graph(graph);
    free(graph);
    return SUCCESS;
}

EXPORT Status hipGraphExecDestroy(Graph *executable) { return hipGraphDestroy(executable); }

// Not HIP's: how many graphs this process has launched.
EXPORT u64 aotc_emulator_replays(void) { return replays; }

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

EXPORT Status hipMemGetAddressRange(u64 *start, size_t *size, void *pointer) {
    LOCK_UNTIL_RETURN;
    const Region *region = find_region((uintptr_t)pointer, 1);
    if (!region)
        return fail(NOT_FOUND, "%p is in no allocation", pointer);
    *start = region->address, *size = region->size;
    return SUCCESS;
}

EXPORT Status hipHostMalloc(void **pointer, size_t size, [[maybe_unused]] unsigned flags) {
    return allocate_for_caller(HOST_MEMORY, pointer, size);
}
EXPORT Status hipHostFree(void *pointer) { return free_for_caller(HOST_MEMORY, pointer); }

#define DEFINE_COPY(name, is_to_device, is_from_device)                                    \
    EXPORT Status name##Async(void *to, void *from, size_t size, Stream *stream) {         \
        return submit(stream, (Task){COPY, {to, from, size, is_to_device, is_from_device}}); \
    }                                                                                      \
    EXPORT Status name(void *to, void *from, size_t size) { return name##Async(to, from, size, NULL); }
DEFINE_COPY(hipMemcpyHtoD, true, false)
DEFINE_COPY(hipMemcpyDtoH, false, true)
DEFINE_COPY(hipMemcpyDtoD, true, true)

EXPORT Status hipMemsetD8Async(void *to, unsigned char value, size_t size, Stream *stream) {
    return submit(stream, (Task){FILL, {.to = to, .size = size, .value = value}});
}

EXPORT Status hipMemsetD8(void *to, unsigned char value, size_t size) {
    return hipMemsetD8Async(to, value, size, NULL);
}

// Modules

Status load_module_for(const char *processor, Module **module, const void *image) {
    LOCK_UNTIL_RETURN;
    Device device;
    REQUIRE(module);
    REQUIRE(image);
    TRY(find_device(current_device, &device));
    if (processor)
        strcpy(device.processor, processor);
    return load_module(image, &device, module);
}

EXPORT Status hipModuleLoadData(Module **module, const void *image) {
    return load_module_for(NULL, module, image);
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
    u8 kernarg[function->info->kernarg_size + 1];
    TRY(prepare_launch(function, geometry, arguments, kernarg));
    return enqueue(stream, &(Task){LAUNCH, .kernel = function, .geometry = geometry, .observer = observer},
                   kernarg);
}

// Not HIP's: the cards that this thread sees while AOTC_EMULATOR_DEVICES is not set. Null means a gfx1031.
EXPORT void aotc_emulator_assume(const char *devices) { assumed_devices = devices; }

// Not HIP's: from now on, each launch by this thread is counted and reported. Null ends that.
EXPORT void aotc_emulator_observe(Observer *function) { observer = function; }

// Not HIP's: whether an opcode of that name is emulated.
EXPORT bool aotc_emulator_knows(const char *name) { return opcode_named(name); }

// Not HIP's: writes the text of the instruction at `words`, and returns its size in words.
EXPORT int aotc_emulator_disassemble(const char *processor, const u32 words[static MAX_INSTRUCTION_WORDS],
                                     char *text, size_t size) {
    Isa isa;
    Instruction parts[MAX_PARTS];
    if (find_isa(processor, &isa) != SUCCESS)
        return 0;
    u32 count = decode(isa, words, parts);
    for (u32 i = 0, length = 0; i < count; i++, length = strlen(text)) {
        length += snprintf(text + length, size - length, "%s", i ? " :: " : "");
        disassemble(&parts[i], text + length, size - length);
    }
    return parts->size;
}
