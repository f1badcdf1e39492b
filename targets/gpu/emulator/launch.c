// Checks a launch against the kernel's metadata, lays out its arguments, and spreads it over the cores.
#include "launch.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "wave.h"

enum {
    MAX_THREADS = 64,
    DYNAMIC_STACK_BYTES = 1024, // HIP's default limit
    KERNARG_UNIT = 16,          // the compiler may widen a load of arguments up to their alignment
};

// HSA's kernel dispatch packet, from which a kernel reads its launch's sizes.
typedef struct {
    u16 header, dimensions, workgroup_size[3], reserved0;
    u32 grid_size[3], scratch_size, lds_size;
    u64 kernel_object, kernarg_address, reserved1, completion_signal;
} Packet;
static_assert(sizeof(Packet) == 64);

static Status check_geometry(const Kernel *kernel, Geometry geometry) {
    const KernelInfo *info = kernel->info;
    const u32 *grid = geometry.grid, *block = geometry.block, *required = info->required_workgroup_size;
    for (u32 axis = 0; axis < 3; axis++) {
        u64 extent = (u64)grid[axis] * block[axis];
        if (extent == 0 || extent > UINT32_MAX || block[axis] > MAX_WORKGROUP_SIZE)
            return fail(INVALID_CONFIGURATION, "kernel %s cannot run as %ux%ux%u workgroups of %ux%ux%u",
                        info->name, grid[0], grid[1], grid[2], block[0], block[1], block[2]);
    }
    u32 size = block[0] * block[1] * block[2], limit = MIN(info->max_workgroup_size, MAX_WORKGROUP_SIZE);
    if (size > limit)
        return fail(INVALID_CONFIGURATION, "kernel %s takes workgroups of at most %u, not %u", info->name,
                    limit, size);
    if (required[0] && memcmp(required, block, sizeof geometry.block) != 0)
        return fail(INVALID_CONFIGURATION, "kernel %s takes workgroups of %ux%ux%u, not %ux%ux%u", info->name,
                    required[0], required[1], required[2], block[0], block[1], block[2]);
    if ((u64)kernel->descriptor.lds_size + geometry.dynamic_lds > MAX_LDS_BYTES)
        return fail(INVALID_CONFIGURATION, "kernel %s would have %u + %u bytes of LDS, and the limit is %d",
                    info->name, kernel->descriptor.lds_size, geometry.dynamic_lds, MAX_LDS_BYTES);
    return SUCCESS;
}

static Status check_modes(const Kernel *kernel) {
    enum { NEAREST_WITH_DENORMALS = 0xf0 };
    if (LANES == 32 && !bits(kernel->descriptor.properties, 10, 1))
        return fail(NOT_SUPPORTED, "kernel %s is wave64, and on RDNA only wave32 is emulated", kernel->info->name);
    if (bits(kernel->descriptor.resources1, 12, 8) != NEAREST_WITH_DENORMALS)
        return fail(NOT_SUPPORTED, "kernel %s flushes denormals or does not round to nearest",
                    kernel->info->name);
    return SUCCESS;
}

static Status copy_arguments(const KernelInfo *info, void *const *values, u8 *kernarg) {
    for (u32 i = 0; i < info->argument_count; i++) {
        const Argument *argument = &info->arguments[i];
        if (argument->hidden)
            memset(kernarg + argument->offset, 0, argument->size);
        else if (values && values[i])
            memcpy(kernarg + argument->offset, values[i], argument->size);
        else
            return fail(INVALID_VALUE, "argument %u of kernel %s is missing", i, info->name);
    }
    return SUCCESS;
}

static Packet make_packet(const Launch *launch) {
    Packet packet = {.dimensions = 3, .scratch_size = launch->scratch_size, .lds_size = launch->lds_size,
                     .kernarg_address = launch->kernarg_address};
    for (u32 axis = 0; axis < 3; axis++) {
        packet.workgroup_size[axis] = launch->geometry.block[axis];
        packet.grid_size[axis] = launch->geometry.grid[axis] * launch->geometry.block[axis];
    }
    return packet;
}

static void *thread_main(void *launch) {
    run_workgroups(launch);
    return NULL;
}

// Threads live for one launch: that costs microseconds, and leaves nothing to mend after fork or dlclose.
static void run_on_all_cores(Launch *launch) {
    cpu_set_t cores;
    u64 wanted = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    wanted = MIN(MIN(wanted, launch->workgroup_count), MAX_THREADS);
    pthread_t threads[MAX_THREADS];
    u32 started = 0;
    while (started + 1 < wanted && pthread_create(&threads[started], NULL, thread_main, launch) == 0)
        started++;
    run_workgroups(launch);
    while (started)
        pthread_join(threads[--started], NULL);
}

static Status run_observed(Launch *launch, Observer *observer) {
    if (!(launch->total.lines_seen = calloc(LINES_SEEN_WORDS, sizeof(u64))))
        return fail(OUT_OF_MEMORY, "no memory to count a launch's accesses");
    run_on_all_cores(launch);
    free(launch->total.lines_seen);
    const Kernel *kernel = launch->kernel;
    if (launch->status == SUCCESS)
        observer(kernel->info->name, launch->workgroup_count, launch->workgroup_size, vgpr_count(kernel),
                 launch->lds_size, kernel->descriptor.scratch_size, &launch->total.counts);
    return SUCCESS;
}

Status prepare_launch(const Kernel *kernel, Geometry geometry, void *const *arguments, u8 *kernarg) {
    TRY(check_geometry(kernel, geometry));
    TRY(check_modes(kernel));
    memset(kernarg, 0xff, kernel->info->kernarg_size);
    return copy_arguments(kernel->info, arguments, kernarg);
}

Status launch_kernel(const Kernel *kernel, Geometry geometry, const u8 *kernarg, Observer *observer) {
    Region constants;
    u64 size = sizeof(Packet) + round_up(kernel->info->kernarg_size, KERNARG_UNIT);
    TRY(allocate(READ_ONLY_MEMORY, kernel->module->image.device, size, &constants));
    const char *seed = getenv("AOTC_EMULATOR_SEED");
    u32 stack = kernel->info->uses_dynamic_stack ? DYNAMIC_STACK_BYTES : 0;
    Launch launch = {
        .kernel = kernel,
        .geometry = geometry,
        .workgroup_size = geometry.block[0] * geometry.block[1] * geometry.block[2],
        .workgroup_count = (u64)geometry.grid[0] * geometry.grid[1] * geometry.grid[2],
        .lds_size = kernel->descriptor.lds_size + geometry.dynamic_lds,
        .scratch_size = round_up(kernel->descriptor.scratch_size + stack, 8),
        .packet_address = constants.address,
        .kernarg_address = constants.address + sizeof(Packet),
        .seed = seed ? strtoull(seed, NULL, 0) : 0,
    };
    *(Packet *)constants.data = make_packet(&launch);
    memcpy(constants.data + sizeof(Packet), kernarg, kernel->info->kernarg_size);
    Status status = SUCCESS;
    if (observer)
        status = run_observed(&launch, observer);
    else
        run_on_all_cores(&launch);
    deallocate(READ_ONLY_MEMORY, constants.address);
    return launch.status == SUCCESS ? status : fail(launch.status, "%s", launch.message);
}
