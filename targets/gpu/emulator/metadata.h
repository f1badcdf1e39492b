// What a code object's MessagePack notes say about its kernels.
#pragma once

#include "status.h"
#include "types.h"

typedef struct {
    u32 offset, size;
    bool hidden; // the runtime fills it in, not the caller
} Argument;

typedef struct {
    char *name, *symbol;
    Argument *arguments;
    u32 argument_count, kernarg_size;
    u32 max_workgroup_size;
    u32 required_workgroup_size[3]; // zeros where any will do
    bool uses_dynamic_stack;
} KernelInfo;

typedef struct {
    KernelInfo *kernels;
    u32 count;
} Metadata;

// Adds one note's kernels. After a failure too, `free_metadata` releases them.
Status parse_metadata(Metadata *metadata, const u8 *note, size_t size);
void free_metadata(Metadata *metadata);
