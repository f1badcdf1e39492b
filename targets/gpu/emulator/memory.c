#include "memory.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Regions lie far apart, and addresses are reused as late as possible, so that an overrun or a
// stale pointer reaches nothing.
enum : u64 {
    FIRST_ADDRESS = 0x8000'0000'0000,
    END_ADDRESS = 0xa000'0000'0000,
    GAP = 1 << 28,
    CAPACITY = 12ull << 30, // of each device, as on an RX 6700 XT
    ALIGNMENT = 256,
};

static Region *regions; // by address
static size_t region_count;
static u64 next_address = FIRST_ADDRESS;

// How many regions start at or below the address.
static size_t rank(u64 address) {
    size_t low = 0, high = region_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (regions[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const Region *find_region(u64 address, u64 size) {
    size_t below = rank(address);
    return below && region_holds(&regions[below - 1], address, size) ? &regions[below - 1] : NULL;
}

// Returns 0 where the address space is full.
static u64 claim_addresses(u64 size) {
    u64 span = round_up(size, GAP) + GAP;
    for (u64 tries = 0; tries < (END_ADDRESS - FIRST_ADDRESS) / GAP; tries++, next_address += GAP) {
        if (next_address + span > END_ADDRESS)
            next_address = FIRST_ADDRESS;
        size_t below = rank(next_address + span - 1);
        if (!below || regions[below - 1].address + regions[below - 1].size + GAP <= next_address)
            return (next_address += span) - span;
    }
    return 0;
}

static u64 bytes_in_use(int device) {
    u64 total = 0;
    for (size_t i = 0; i < region_count; i++)
        total += regions[i].kind == DEVICE_MEMORY && regions[i].device == device ? regions[i].size : 0;
    return total;
}

void poison(void *data, size_t size) {
    for (size_t i = 0; 4 * i < size; i++)
        ((u32 *)data)[i] = POISON;
}

Status allocate(MemoryKind kind, int device, u64 size, Region *region) {
    const char *setting = getenv("AOTC_EMULATOR_MEMORY");
    u64 capacity = setting ? strtoull(setting, NULL, 0) : CAPACITY;
    u64 available = kind == DEVICE_MEMORY ? capacity - MIN(bytes_in_use(device), capacity) : CAPACITY;
    if (size > available)
        return fail(OUT_OF_MEMORY, "%" PRIu64 " bytes asked for, and %" PRIu64 " are free", size, available);
    Region *grown = realloc(regions, (region_count + 1) * sizeof(Region));
    regions = grown ? grown : regions;
    u8 *data = grown ? aligned_alloc(ALIGNMENT, round_up(size, ALIGNMENT)) : NULL;
    u64 address = kind == HOST_MEMORY ? (uintptr_t)data : claim_addresses(size);
    if (!data || !address) {
        free(data);
        return fail(OUT_OF_MEMORY, "the host has no room for %" PRIu64 " bytes", size);
    }
    poison(data, size);
    size_t index = rank(address);
    memmove(&regions[index + 1], &regions[index], (region_count++ - index) * sizeof(Region));
    *region = regions[index] = (Region){address, size, data, kind, device};
    return SUCCESS;
}

Status deallocate(MemoryKind kind, u64 address) {
    size_t after = rank(address);
    if (!after || regions[after - 1].address != address || regions[after - 1].kind != kind)
        return fail(INVALID_VALUE, "no allocation of that kind starts at 0x%" PRIx64, address);
    free(regions[after - 1].data);
    memmove(&regions[after - 1], &regions[after], (region_count-- - after) * sizeof(Region));
    return SUCCESS;
}

void describe_address(u64 address, char *text, size_t size) {
    size_t below = rank(address + GAP / 2);
    const Region *nearest = below ? &regions[below - 1] : NULL;
    i64 offset = nearest ? address - nearest->address : 0;
    if (nearest && offset < (i64)(nearest->size + GAP / 2))
        snprintf(text, size, "0x%" PRIx64 " (offset %" PRId64 " from an allocation of %" PRIu64 " bytes)",
                 address, offset, nearest->size);
    else
        snprintf(text, size, "0x%" PRIx64, address);
}
