// The devices' address space. Its addresses are not the host's, so the host cannot use them by mistake.
#pragma once

#include "status.h"
#include "types.h"

typedef enum {
    DEVICE_MEMORY,
    HOST_MEMORY,      // pinned: the host and the devices know it by the same address
    MODULE_MEMORY,    // a loaded code object
    READ_ONLY_MEMORY, // a launch's arguments
} MemoryKind;

typedef struct {
    u64 address, size;
    u8 *data;
    MemoryKind kind;
    int device;
} Region;

// Fresh memory holds POISON.
Status allocate(MemoryKind kind, int device, u64 size, Region *region);
Status deallocate(MemoryKind kind, u64 address);

// The region that holds all of these bytes, or NULL. It moves with the next change to the address space.
const Region *find_region(u64 address, u64 size);

// Says where an address lies with respect to the nearest allocation.
void describe_address(u64 address, char *text, size_t size);

// `data` has room for `size` rounded up to whole words.
void poison(void *data, size_t size);

INLINE bool region_holds(const Region *region, u64 address, u64 size) {
    return size <= region->size && address - region->address <= region->size - size;
}
