// The emulated cards, which AOTC_EMULATOR_DEVICES lists.
#pragma once

#include "isa.h"
#include "status.h"

typedef struct {
    int ordinal;
    char processor[16];
    int compute_units;
} Device;

extern thread_local const char *assumed_devices; // where the variable is not set

// The variable is read at every call, so that one process can try several machines.
Status count_devices(int *count);
Status find_device(int ordinal, Device *device);

// The name for a code object's machine number.
const char *processor_name(u32 machine);

// Fails unless this library, whose waves have one width, emulates the processor.
Status find_isa(const char *processor, Isa *isa);
