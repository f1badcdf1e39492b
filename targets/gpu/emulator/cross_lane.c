// Instructions that move data between lanes, or between registers that a value selects.
#include "wave.h"

// DPP16 controls above the quad permutations, by their second hexadecimal digit. A row is 16 lanes.
enum { QUAD_PERMUTE_END = 0x100, ROW_SHL = 0x10, ROW_SHR, ROW_ROR, ROW_MIRROR = 0x14, ROW_SHARE, ROW_XMASK };

bool dpp_is_valid(u32 control) {
    switch (control >> 4) {
    case 0 ... ROW_ROR:
    case ROW_SHARE:
    case ROW_XMASK: return true;
    case ROW_MIRROR: return control % 16 < 2;
    }
    return false;
}

static u32 quad_lane(u32 selectors, u32 lane) { return (lane & ~3u) + bits(selectors, 2 * (lane % 4), 2); }

int dpp_source_lane(const Dpp *dpp, u32 lane) {
    if (dpp->kind == DPP8)
        return (lane & ~7u) + bits(dpp->control, 3 * (lane % 8), 3);
    if (dpp->control < QUAD_PERMUTE_END)
        return quad_lane(dpp->control, lane);
    int row = lane & ~15u, column = lane % 16, n = dpp->control % 16;
    switch (dpp->control >> 4) {
    case ROW_SHL: return column + n < 16 ? row + column + n : -1;
    case ROW_SHR: return column >= n ? row + column - n : -1;
    case ROW_ROR: return row + (column + 16 - n) % 16;
    case ROW_MIRROR: return lane ^ (n ? 7 : 15);
    case ROW_SHARE: return row + n;
    default: return lane ^ n;
    }
}

static const Instruction *read_first_lane(Wave *wave, const Instruction *in) {
    write_scalar(wave, &in->result, read_lane(wave, &in->source[0], __builtin_ctzg(exec_mask(wave), 0)));
    return in + 1;
}

static const Instruction *read_one_lane(Wave *wave, const Instruction *in) {
    u32 lane = read_scalar(wave, &in->source[1]) % LANES;
    write_scalar(wave, &in->result, read_lane(wave, &in->source[0], lane));
    return in + 1;
}

static const Instruction *write_one_lane(Wave *wave, const Instruction *in) {
    u32 lane = read_scalar(wave, &in->source[1]) % LANES;
    wave->vgpr[in->result.index].lane[lane] = read_scalar(wave, &in->source[0]);
    return in + 1;
}

static const Instruction *permute_rows(Wave *wave, const Instruction *in, u32 other_row) {
    u64 selectors = read_scalar(wave, &in->source[2]) << 32 | (u32)read_scalar(wave, &in->source[1]);
    Mask active = exec_mask(wave), readable = in->dpp.fetch_inactive ? ALL_LANES : active;
    Row result;
    for (u32 lane = 0; lane < LANES; lane++) {
        u32 from = ((lane & ~15u) ^ other_row) + (selectors >> 4 * (lane % 16) & 15);
        bool valid = readable >> from & 1;
        result.lane[lane] = valid ? read_lane(wave, &in->source[0], from) : 0;
        if (!valid && !in->dpp.zero_invalid)
            active &= ~((Mask)1 << lane);
    }
    write_rows(wave, &in->result, &result, active);
    return in + 1;
}

static const Instruction *permute_in_row(Wave *wave, const Instruction *in) {
    return permute_rows(wave, in, 0);
}
static const Instruction *permute_across(Wave *wave, const Instruction *in) {
    return permute_rows(wave, in, 16);
}

// Through the LDS crossbar, an inactive lane reads as zero.
static u32 read_if_active(const Wave *wave, const Operand *source, u32 lane) {
    return exec_mask(wave) >> lane & 1 ? read_lane(wave, source, lane) : 0;
}

static u32 addressed_lane(const Wave *wave, const Instruction *in, u32 lane) {
    return (read_lane(wave, &in->source[0], lane) + in->offset) / 4 % LANES;
}

static const Instruction *pull(Wave *wave, const Instruction *in) {
    Row result;
    for (u32 lane = 0; lane < LANES; lane++)
        result.lane[lane] = read_if_active(wave, &in->source[1], addressed_lane(wave, in, lane));
    write_rows(wave, &in->result, &result, exec_mask(wave));
    return in + 1;
}

static const Instruction *push(Wave *wave, const Instruction *in) {
    Row result = {};
    FOR_ACTIVE_LANES(lane, exec_mask(wave))
        result.lane[addressed_lane(wave, in, lane)] = read_lane(wave, &in->source[1], lane);
    write_rows(wave, &in->result, &result, exec_mask(wave));
    return in + 1;
}

static const Instruction *swizzle(Wave *wave, const Instruction *in) {
    enum { QUAD_MODE = 0x8000, ROTATE_MODE = 0xc000 };
    u32 pattern = in->offset;
    if (pattern >= ROTATE_MODE)
        fault(wave, in, NOT_SUPPORTED, "the rotating and FFT swizzles are not emulated");
    Row result;
    for (u32 lane = 0; lane < LANES; lane++) {
        u32 masked = ((lane & bits(pattern, 0, 5)) | bits(pattern, 5, 5)) ^ bits(pattern, 10, 5);
        u32 from = pattern >= QUAD_MODE ? quad_lane(pattern, lane) : (lane & ~31u) + masked;
        result.lane[lane] = read_if_active(wave, &in->source[0], from);
    }
    write_rows(wave, &in->result, &result, exec_mask(wave));
    return in + 1;
}

// Registers that M0 indexes. Past the last, a read gives register 0, as on the hardware.
static const Instruction *move_relative(Wave *wave, const Instruction *in, u64 from, u64 to) {
    Operand source = in->source[0], result = in->result;
    if (result.index + to >= VGPR_COUNT)
        fault(wave, in, LAUNCH_FAILURE, "index %u is past the last register", (u32)to);
    result.index += to;
    if (source.kind == VGPR)
        source.index = source.index + from < VGPR_COUNT ? source.index + from : 0;
    Row row;
    for (u32 lane = 0; lane < LANES; lane++)
        row.lane[lane] = read_lane(wave, &source, lane);
    write_rows(wave, &result, &row, exec_mask(wave));
    return in + 1;
}

static const Instruction *write_relative(Wave *wave, const Instruction *in) {
    return move_relative(wave, in, 0, wave->sgpr[M0]);
}
static const Instruction *read_relative(Wave *wave, const Instruction *in) {
    return move_relative(wave, in, wave->sgpr[M0], 0);
}
static const Instruction *copy_relative(Wave *wave, const Instruction *in) {
    return move_relative(wave, in, wave->sgpr[M0], wave->sgpr[M0]);
}

static const Instruction *swap(Wave *wave, const Instruction *in) {
    Row first = wave->vgpr[in->result.index], second = wave->vgpr[in->source[0].index];
    write_rows(wave, &in->result, &second, exec_mask(wave));
    write_rows(wave, &in->source[0], &first, exec_mask(wave));
    return in + 1;
}

const Opcode cross_lane_opcodes[] = {
    {"v_readfirstlane_b32", VOP3, VOP1_BASE + 2, read_first_lane, U32, {U32}, SCALAR_RESULT},
    {"v_readlane_b32", VOP3, 864, read_one_lane, U32, {U32, U32}, SCALAR_RESULT},
    {"v_writelane_b32", VOP3, 865, write_one_lane, U32, {U32, U32}},
    {"v_permlane16_b32", VOP3, 887, permute_in_row, U32, {U32, U32, U32}, PERMUTES},
    {"v_permlanex16_b32", VOP3, 888, permute_across, U32, {U32, U32, U32}, PERMUTES},
    {"v_movreld_b32", VOP3, VOP1_BASE + 66, write_relative, U32, {U32}},
    {"v_movrels_b32", VOP3, VOP1_BASE + 67, read_relative, U32, {U32}},
    {"v_movrelsd_b32", VOP3, VOP1_BASE + 68, copy_relative, U32, {U32}},
    {"v_swap_b32", VOP3, VOP1_BASE + 101, swap, U32, {U32}},
    {"ds_swizzle_b32", DS, 53, swizzle, U32, {U32}},
    {"ds_permute_b32", DS, 178, push, U32, {U32, U32}},
    {"ds_bpermute_b32", DS, 179, pull, U32, {U32, U32}},
    {},
};
