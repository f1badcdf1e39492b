#include "address.h"

#include <inttypes.h>
#include <string.h>

#include "counters.h"

static const char *verb(Access access) { return access == READ ? "read" : "write"; }

u8 *locate_global(Wave *wave, const Instruction *in, u64 address, u32 size, Access access) {
    if (!region_holds(&wave->recent, address, size)) {
        const Region *region = find_region(address, size);
        if (!region) {
            char place[160];
            describe_address(address, place, sizeof place);
            fault(wave, in, ILLEGAL_ADDRESS, "%s of %u bytes outside any allocation, at %s", verb(access),
                  size, place);
        }
        if (region->kind != HOST_MEMORY && region->device != wave->device)
            fault(wave, in, ILLEGAL_ADDRESS, "%s of memory on device %d", verb(access), region->device);
        wave->recent = *region;
    }
    if (access & WRITE && wave->recent.kind == READ_ONLY_MEMORY)
        fault(wave, in, ILLEGAL_ADDRESS, "write to read-only memory at 0x%" PRIx64, address);
    return wave->recent.data + (address - wave->recent.address);
}

static u8 *locate_lds(Wave *wave, const Instruction *in, u32 address, u32 size, Access access) {
    Lds *lds = wave->lds;
    if ((u64)address + size > lds->size)
        fault(wave, in, ILLEGAL_ADDRESS, "%s of %u bytes at LDS offset %d, outside the workgroup's %u bytes",
              verb(access), size, (i32)address, lds->size);
    const u8 *unwritten = access & READ ? memchr(lds->written + address, 0, size) : NULL;
    if (unwritten)
        fault(wave, in, LAUNCH_FAILURE,
              "read of uninitialized LDS at offset %td: a store or a barrier is missing",
              unwritten - lds->written);
    memset(lds->written + address, 0xff, size);
    return lds->data + address;
}

static u8 *locate_scratch(Wave *wave, const Instruction *in, u32 lane, u32 address, u32 size, Access access) {
    if ((u64)address + size > wave->scratch_size)
        fault(wave, in, ILLEGAL_ADDRESS, "%s of %u bytes at scratch offset %d, outside the lane's %u bytes",
              verb(access), size, (i32)address, wave->scratch_size);
    return wave->scratch + (size_t)lane * wave->scratch_size + address;
}

static u8 *locate_lane(Wave *wave, const Instruction *in, u32 lane, i32 offset, u32 size, Access access) {
    u64 base = read_scalar(wave, &in->base), address = read_lane(wave, &in->source[0], lane) + offset;
    switch (in->opcode->format) {
    case DS: return locate_lds(wave, in, address, size, access);
    case SCRATCH: return locate_scratch(wave, in, lane, base + address, size, access);
    case MUBUF:
        if (wave->sgpr[in->source[2].index + 3] != SCRATCH_DESCRIPTOR)
            fault(wave, in, NOT_SUPPORTED, "buffers other than scratch memory are not emulated");
        // The scalar offset counts the bytes of all lanes.
        return locate_scratch(wave, in, lane, (u32)base / LANES + address, size, access);
    case FLAT:
        if (address >> 32 == LDS_APERTURE)
            return locate_lds(wave, in, address, size, access);
        if (address >> 32 == SCRATCH_APERTURE)
            return locate_scratch(wave, in, lane, address, size, access);
        [[fallthrough]];
    default: return locate_global(wave, in, base + address, size, access);
    }
}

// The two functions that follow check all lanes at once, and give up at anything amiss.

INLINE bool locate_lds_lanes(Wave *wave, const Instruction *in, i32 offset, u32 size, Access access,
                             u8 *pointers[LANES]) {
    Lds *lds = wave->lds;
    const Row *base = &wave->vgpr[in->source[0].index];
    Mask active = exec_mask(wave);
    Row addresses;
    u32 highest = 0;
    FOR_LANES(lane) {
        u32 address = base->lane[lane] + offset;
        highest = MAX(highest, active >> lane & 1 ? address : 0);
        addresses.lane[lane] = active >> lane & 1 ? address : MAX_LDS_BYTES;
    }
    if ((u64)highest + size > lds->size)
        return false;
    typedef u64 Bytes16 [[gnu::vector_size(16)]];
    Bytes16 all = {~0ull, ~0ull};
    for (u32 lane = 0; lane < LANES; lane++) {
        u8 *written = lds->written + addresses.lane[lane];
        Bytes16 these;
        if (access & READ) {
            memcpy(&these, written, sizeof these);
            all &= these;
        } else {
            memset(written, 0xff, size);
        }
    }
    FOR_LANES(lane) pointers[lane] = lds->data + addresses.lane[lane];
    return memcmp(&all, &(Bytes16){~0ull, ~0ull}, size) == 0;
}

static bool locate_global_lanes(Wave *wave, const Instruction *in, i32 offset, u32 size, Access access,
                                u8 *spare, u8 *pointers[LANES]) {
    Mask active = exec_mask(wave);
    locate_lane(wave, in, __builtin_ctzg(active), offset, size, access); // makes its region the recent one
    const Row *rows = &wave->vgpr[in->source[0].index];
    static const Row zeros;
    const Row *high = in->source[0].type == U64 ? &rows[1] : &zeros;
    u64 start = read_scalar(wave, &in->base) + offset - wave->recent.address, last = wave->recent.size - size;
    uintptr_t data = (uintptr_t)wave->recent.data;
    u64 outside = 0;
    FOR_LANES(lane) {
        u64 position = start + ((u64)high->lane[lane] << 32 | rows->lane[lane]), on = (u64)active >> lane & 1;
        outside |= on & (position > last);
        pointers[lane] = on ? (u8 *)(data + position) : spare;
    }
    return !outside;
}

static bool locate_at_once(Wave *wave, const Instruction *in, i32 offset, u32 size, Access access, u8 *spare,
                           u8 *pointers[LANES]) {
    if (in->opcode->format == GLOBAL)
        return exec_mask(wave) && locate_global_lanes(wave, in, offset, size, access, spare, pointers);
    if (in->opcode->format != DS)
        return false;
    // Constant sizes turn the copies into single moves.
#define CASE(size)                                                                      \
    case size:                                                                          \
        return access & READ ? locate_lds_lanes(wave, in, offset, size, READ, pointers) \
                             : locate_lds_lanes(wave, in, offset, size, WRITE, pointers);
    switch (size) { CASE(1) CASE(2) CASE(4) CASE(8) CASE(16) }
    return false;
}

void locate_lanes(Wave *wave, const Instruction *in, i32 offset, u32 size, Access access, u8 *spare,
                  u8 *pointers[LANES]) {
    if (!locate_at_once(wave, in, offset, size, access, spare, pointers))
        for (u32 lane = 0; lane < LANES; lane++)
            pointers[lane] =
                exec_mask(wave) >> lane & 1 ? locate_lane(wave, in, lane, offset, size, access) : spare;
    if (wave->counter)
        count_lanes(wave, in, pointers, size, access);
}
