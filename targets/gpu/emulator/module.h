// A code object, loaded on a device.
#pragma once

#include "devices.h"
#include "memory.h"
#include "metadata.h"
#include "program.h"

// AMDHSA's kernel descriptor.
typedef struct {
    u32 lds_size, scratch_size, kernarg_size, reserved0;
    i64 entry_offset;
    u8 reserved1[20];
    u32 resources3, resources1, resources2;
    u16 properties;
    u8 reserved2[6];
} Descriptor;
static_assert(sizeof(Descriptor) == 64);

typedef struct Module Module;

typedef struct {
    const Module *module;
    const KernelInfo *info;
    Descriptor descriptor;
    const Instruction *entry;
} Kernel;

struct Module {
    Region image;
    Program program;
    Metadata metadata;
    Kernel *kernels; // one for each in the metadata
    Module *next;
};

Status load_module(const void *file, const Device *device, Module **module);
Status unload_module(Module *module);
Status find_kernel(const Module *module, const char *name, const Kernel **kernel);

// Fails unless the handle is a kernel of a module that is loaded.
Status check_kernel(const Kernel *kernel);
