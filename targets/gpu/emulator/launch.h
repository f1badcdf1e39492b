// One execution of a kernel over a grid.
#pragma once

#include <stdatomic.h>

#include "module.h"

typedef struct {
    u32 grid[3];  // in workgroups
    u32 block[3]; // in work-items
    u32 dynamic_lds;
} Geometry;

// Returns when the kernel has finished or faulted.
Status launch_kernel(const Kernel *kernel, Geometry geometry, void *const *arguments);

// What the threads that run a launch share.
typedef struct {
    const Kernel *kernel;
    Geometry geometry;
    u32 workgroup_size, lds_size, scratch_size;
    u64 workgroup_count;
    u64 packet_address, kernarg_address;
    u64 seed;
    _Atomic u64 next_workgroup;
    _Atomic Status status; // of the first fault
    char message[MESSAGE_SIZE];
} Launch;

// A thread's part: takes workgroups and runs them until none is left or one faults.
void run_workgroups(Launch *launch);
