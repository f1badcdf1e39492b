// One execution of a kernel over a grid.
#pragma once

#include <stdatomic.h>

#include "counters.h"
#include "module.h"

typedef struct {
    u32 grid[3];  // in workgroups
    u32 block[3]; // in work-items
    u32 dynamic_lds;
} Geometry;

// Checks a launch, and lays out its arguments.
Status prepare_launch(const Kernel *kernel, Geometry geometry, void *const *arguments, u8 *kernarg);

// Returns when the kernel has finished or faulted. The observer, if any, gets its counts.
Status launch_kernel(const Kernel *kernel, Geometry geometry, const u8 *kernarg, Observer *observer);

// What the threads that run a launch share.
typedef struct {
    const Kernel *kernel;
    Geometry geometry;
    u32 workgroup_size, lds_size, scratch_size;
    u64 workgroup_count;
    u64 packet_address, kernarg_address;
    u64 seed;
    Counter total; // its `lines_seen` is null unless the launch is observed
    _Atomic u64 next_workgroup;
    _Atomic Status status; // of the first fault
    char message[MESSAGE_SIZE];
} Launch;

// As allocated, with CDNA's accumulators.
INLINE u32 vgpr_count(const Kernel *kernel) {
    Isa isa = kernel->module->program.isa;
    u32 count = (isa == GCN ? 4 : 8) * (bits(kernel->descriptor.resources1, 0, 6) + 1);
    return isa == CDNA ? count : MIN(count, VGPR_COUNT);
}

// A thread's part: takes workgroups and runs them until none is left or one faults.
void run_workgroups(Launch *launch);
