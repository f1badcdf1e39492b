// Loads, stores and atomics, which are alike in every kind of memory once the lanes are located.
#include <inttypes.h>
#include <string.h>

#include "address.h"
#include "numerics.h"

enum { MAX_WORDS = 4 }; // that a lane moves in one instruction

typedef u32 Quad [[gnu::vector_size(16)]];

INLINE void transpose(Quad q[4]) {
    Quad a = __builtin_shufflevector(q[0], q[1], 0, 4, 1, 5);
    Quad b = __builtin_shufflevector(q[0], q[1], 2, 6, 3, 7);
    Quad c = __builtin_shufflevector(q[2], q[3], 0, 4, 1, 5);
    Quad d = __builtin_shufflevector(q[2], q[3], 2, 6, 3, 7);
    q[0] = __builtin_shufflevector(a, c, 0, 1, 4, 5);
    q[1] = __builtin_shufflevector(a, c, 2, 3, 6, 7);
    q[2] = __builtin_shufflevector(b, d, 0, 1, 4, 5);
    q[3] = __builtin_shufflevector(b, d, 2, 3, 6, 7);
}

// Memory holds a lane's words together, and a register holds one word of all lanes.
INLINE void gather(Row *rows, u8 *const pointers[LANES], u32 size) {
    for (u32 lane = 0; lane < LANES; lane += 4) {
        Quad quads[4] = {};
        for (u32 i = 0; i < 4; i++)
            memcpy(&quads[i], pointers[lane + i], size);
        transpose(quads);
        for (u32 word = 0; 4 * word < size; word++)
            memcpy(&rows[word].lane[lane], &quads[word], sizeof(Quad));
    }
}

INLINE void scatter(const Row *rows, u8 *const pointers[LANES], u32 size) {
    for (u32 lane = 0; lane < LANES; lane += 4) {
        Quad quads[4] = {};
        for (u32 word = 0; 4 * word < size; word++)
            memcpy(&quads[word], &rows[word].lane[lane], sizeof(Quad));
        transpose(quads);
        for (u32 i = 0; i < 4; i++)
            memcpy(pointers[lane + i], &quads[i], size);
    }
}

// Constant sizes turn the copies into single moves.
#define WITH_CONSTANT_SIZE(size, function, ...) \
    switch (size) {                             \
    case 1: function(__VA_ARGS__, 1); break;    \
    case 2: function(__VA_ARGS__, 2); break;    \
    case 4: function(__VA_ARGS__, 4); break;    \
    case 8: function(__VA_ARGS__, 8); break;    \
    case 12: function(__VA_ARGS__, 12); break;  \
    default: function(__VA_ARGS__, 16);         \
    }

static u32 place_count(const Instruction *in) { return in->opcode->traits & TWO_OFFSETS ? 2 : 1; }

static const Instruction *load(Wave *wave, const Instruction *in) {
    Type type = in->opcode->result;
    u32 size = type_bytes(type), places = place_count(in);
    u8 *pointers[2][LANES], spare[4 * MAX_WORDS] = {};
    // Both places come first: the result may overwrite the address.
    for (u32 i = 0; i < places; i++)
        locate_lanes(wave, in, i ? in->second_offset : in->offset, size, READ, spare, pointers[i]);
    bool in_place = exec_mask(wave) == ALL_LANES && !in->result.width;
    Row temporary[MAX_WORDS], *rows = in_place ? &wave->vgpr[in->result.index] : temporary;
    for (u32 i = 0; i < places; i++)
        WITH_CONSTANT_SIZE(size, gather, rows + i * type_words(type), pointers[i]);
    if (type == I8 || type == I16)
        FOR_LANES(lane) rows->lane[lane] = signed_bits(rows->lane[lane], 0, 8 * size);
    if (!in_place)
        write_rows(wave, &in->result, rows, exec_mask(wave));
    return in + 1;
}

static const Instruction *store(Wave *wave, const Instruction *in) {
    u32 size = type_bytes(in->source[1].type);
    u8 *pointers[LANES], spare[4 * MAX_WORDS];
    for (u32 i = 0; i < place_count(in); i++) {
        const Row *rows = &wave->vgpr[in->source[1 + i].index];
        Row high;
        if (in->opcode->traits & HIGH_HALF) {
            FOR_LANES(lane) high.lane[lane] = rows->lane[lane] >> 16;
            rows = &high;
        }
        locate_lanes(wave, in, i ? in->second_offset : in->offset, size, WRITE, spare, pointers);
        WITH_CONSTANT_SIZE(size, scatter, rows, pointers);
    }
    return in + 1;
}

static const Instruction *load_scalar(Wave *wave, const Instruction *in) {
    u64 address = read_scalar(wave, &in->base) + read_scalar(wave, &in->source[0]) + in->offset;
    u32 size = type_bytes(in->result.type);
    if (address % MIN(size, 4))
        fault(wave, in, ILLEGAL_ADDRESS, "misaligned scalar read at 0x%" PRIx64, address);
    u32 *words = &wave->sgpr[in->result.index];
    memcpy(words, locate_global(wave, in, address, size, READ), size);
    if (size < 4)
        *words = in->result.type == I8 || in->result.type == I16 ? (u32)signed_bits(*words, 0, 8 * size)
                                                                 : bits(*words, 0, 8 * size);
    return in + 1;
}

#define UPDATE(Word, pointer, function, ...)                                                           \
    ({                                                                                                 \
        Word old_ = __atomic_load_n((Word *)pointer, __ATOMIC_RELAXED);                                \
        while (!__atomic_compare_exchange_n((Word *)pointer, &old_, function(old_, __VA_ARGS__), true, \
                                            __ATOMIC_SEQ_CST, __ATOMIC_RELAXED)) {                     \
        }                                                                                              \
        old_;                                                                                          \
    })

static const Instruction *update(Wave *wave, const Instruction *in) {
    u32 size = type_bytes(in->source[1].type);
    u8 *pointers[LANES];
    Row found[2] = {};
    AtomicFunction *function = in->opcode->atomic;
    locate_lanes(wave, in, in->offset, size, READ_WRITE, NULL, pointers);
    FOR_ACTIVE_LANES(lane, exec_mask(wave)) {
        if ((uintptr_t)pointers[lane] % size)
            fault(wave, in, ILLEGAL_ADDRESS, "misaligned atomic in lane %u", lane);
        u64 value = read_lane(wave, &in->source[1], lane), expected = read_lane(wave, &in->source[2], lane);
        u64 old = size == 8 ? UPDATE(u64, pointers[lane], function, value, expected)
                            : UPDATE(u32, pointers[lane], function, value, expected);
        found[0].lane[lane] = old;
        found[1].lane[lane] = old >> 32;
    }
    write_rows(wave, &in->result, found, exec_mask(wave));
    return in + 1;
}

// What each atomic stores, for 32-bit and for 64-bit values.
#define ATOMIC_FOR(name, Value, Word, expression)                               \
    static u64 name(u64 old_bits, u64 value_bits, u64 expected_bits) {          \
        [[maybe_unused]] Value old = BIT_CAST(Value, (Word)old_bits),           \
                               value = BIT_CAST(Value, (Word)value_bits),       \
                               expected = BIT_CAST(Value, (Word)expected_bits); \
        return BIT_CAST(Word, (Value)(expression));                             \
    }
#define ATOMIC(name, kind, expression)               \
    ATOMIC_FOR(name##_32, kind##32, u32, expression) \
    ATOMIC_FOR(name##_64, kind##64, u64, expression)
ATOMIC(swap, u, value)
ATOMIC(cmpswap, u, old == expected ? value : old)
ATOMIC(add, u, old + value)
ATOMIC(sub, u, old - value)
ATOMIC(rsub, u, value - old)
ATOMIC(inc, u, old >= value ? 0 : old + 1)
ATOMIC(dec, u, old == 0 || old > value ? value : old - 1)
ATOMIC(smin, i, MIN(old, value))
ATOMIC(smax, i, MAX(old, value))
ATOMIC(umin, u, MIN(old, value))
ATOMIC(umax, u, MAX(old, value))
ATOMIC(and, u, old & value)
ATOMIC(or, u, old | value)
ATOMIC(xor, u, old ^ value)
ATOMIC(fcmpswap, f, old == expected ? value : old)
ATOMIC(fmin, f, FLOAT_MIN(old, value))
ATOMIC(fmax, f, FLOAT_MAX(old, value))
ATOMIC_FOR(fadd_32, f32, u32, old + value)
ATOMIC_FOR(csub_32, u32, u32, old > value ? old - value : 0)

#define DS_READ(name, code, T, traits) {"ds_read" name, DS, code, load, T, {U32}, traits}
#define DS_WRITE(name, code, T, traits) \
    {"ds_write" name, DS, code, store, NONE, {U32, T, (traits) & TWO_OFFSETS ? T : NONE}, traits}
#define DS_UPDATE(name, code, R, T, E, function) \
    {"ds_" name, DS, code, update, R, {U32, T, E}, .atomic = function}
#define DS_ATOMIC(name, kind, code, compares, function)                                               \
    DS_UPDATE(name "_" kind "32", code, NONE, U32, compares ? U32 : NONE, function##_32),             \
        DS_UPDATE(name "_rtn_" kind "32", code + 32, U32, U32, compares ? U32 : NONE, function##_32), \
        DS_UPDATE(name "_" kind "64", code + 64, NONE, U64, compares ? U64 : NONE, function##_64),    \
        DS_UPDATE(name "_rtn_" kind "64", code + 96, U64, U64, compares ? U64 : NONE, function##_64)

#define GLOBAL_AND_FLAT(name, ...) {"global_" name, GLOBAL, __VA_ARGS__}, {"flat_" name, FLAT, __VA_ARGS__}
#define EVERY_SEGMENT(name, ...)                                                 \
    GLOBAL_AND_FLAT(name, __VA_ARGS__), {"scratch_" name, SCRATCH, __VA_ARGS__}, \
        {"buffer_" name, MUBUF, __VA_ARGS__}
#define LOAD(name, code, T, traits) EVERY_SEGMENT("load_" name, code, load, T, {}, traits)
#define STORE(name, code, T, traits) EVERY_SEGMENT("store_" name, code, store, NONE, {NONE, T}, traits)
#define GLOBAL_ATOMIC(name, code, compares)                                                                \
    GLOBAL_AND_FLAT("atomic_" #name, code, update, U32, {NONE, U32, compares ? U32 : NONE},                \
                    .atomic = name##_32),                                                                  \
        GLOBAL_AND_FLAT("atomic_" #name "_x2", code + 32, update, U64, {NONE, U64, compares ? U64 : NONE}, \
                        .atomic = name##_64)

const Opcode access_opcodes[] = {
    {"s_load_dword", SMEM, 0, load_scalar, U32},
    {"s_load_dwordx2", SMEM, 1, load_scalar, U64},
    {"s_load_dwordx4", SMEM, 2, load_scalar, B128},
    {"s_load_dwordx8", SMEM, 3, load_scalar, B256},
    {"s_load_dwordx16", SMEM, 4, load_scalar, B512},
    {"s_load_dwordx3", SMEM, ELSEWHERE, load_scalar, B96},
    {"s_load_ubyte", SMEM, ELSEWHERE, load_scalar, U8},
    {"s_load_sbyte", SMEM, ELSEWHERE, load_scalar, I8},
    {"s_load_ushort", SMEM, ELSEWHERE, load_scalar, U16},
    {"s_load_sshort", SMEM, ELSEWHERE, load_scalar, I16},

    DS_READ("_i8", 57, I8, 0),
    DS_READ("_u8", 58, U8, 0),
    DS_READ("_i16", 59, I16, 0),
    DS_READ("_u16", 60, U16, 0),
    DS_READ("_b32", 54, U32, 0),
    DS_READ("_b64", 118, U64, 0),
    DS_READ("_b96", 254, B96, 0),
    DS_READ("_b128", 255, B128, 0),
    DS_READ("2_b32", 55, U32, TWO_OFFSETS),
    DS_READ("2_b64", 119, U64, TWO_OFFSETS),
    DS_READ("2st64_b32", 56, U32, TWO_OFFSETS | STRIDE_64),
    DS_READ("2st64_b64", 120, U64, TWO_OFFSETS | STRIDE_64),
    DS_READ("_u8_d16", 162, U8, KEEPS_HALF),
    DS_READ("_i8_d16", 164, I8, KEEPS_HALF),
    DS_READ("_u16_d16", 166, U16, KEEPS_HALF),
    DS_READ("_u8_d16_hi", 163, U8, KEEPS_HALF | HIGH_HALF),
    DS_READ("_i8_d16_hi", 165, I8, KEEPS_HALF | HIGH_HALF),
    DS_READ("_u16_d16_hi", 167, U16, KEEPS_HALF | HIGH_HALF),
    DS_WRITE("_b8", 30, U8, 0),
    DS_WRITE("_b16", 31, U16, 0),
    DS_WRITE("_b32", 13, U32, 0),
    DS_WRITE("_b64", 77, U64, 0),
    DS_WRITE("_b96", 222, B96, 0),
    DS_WRITE("_b128", 223, B128, 0),
    DS_WRITE("2_b32", 14, U32, TWO_OFFSETS),
    DS_WRITE("2_b64", 78, U64, TWO_OFFSETS),
    DS_WRITE("2st64_b32", 15, U32, TWO_OFFSETS | STRIDE_64),
    DS_WRITE("2st64_b64", 79, U64, TWO_OFFSETS | STRIDE_64),
    DS_WRITE("_b8_d16_hi", 160, U8, HIGH_HALF),
    DS_WRITE("_b16_d16_hi", 161, U16, HIGH_HALF),
    DS_ATOMIC("add", "u", 0, false, add),
    DS_ATOMIC("sub", "u", 1, false, sub),
    DS_ATOMIC("rsub", "u", 2, false, rsub),
    DS_ATOMIC("inc", "u", 3, false, inc),
    DS_ATOMIC("dec", "u", 4, false, dec),
    DS_ATOMIC("min", "i", 5, false, smin),
    DS_ATOMIC("max", "i", 6, false, smax),
    DS_ATOMIC("min", "u", 7, false, umin),
    DS_ATOMIC("max", "u", 8, false, umax),
    DS_ATOMIC("and", "b", 9, false, and),
    DS_ATOMIC("or", "b", 10, false, or),
    DS_ATOMIC("xor", "b", 11, false, xor),
    DS_ATOMIC("cmpst", "b", 16, true, cmpswap),
    DS_ATOMIC("cmpst", "f", 17, true, fcmpswap),
    DS_ATOMIC("min", "f", 18, false, fmin),
    DS_ATOMIC("max", "f", 19, false, fmax),
    DS_UPDATE("add_f32", 21, NONE, U32, NONE, fadd_32),
    DS_UPDATE("add_rtn_f32", 85, U32, U32, NONE, fadd_32),
    DS_UPDATE("wrxchg_rtn_b32", 45, U32, U32, NONE, swap_32),
    DS_UPDATE("wrxchg_rtn_b64", 109, U64, U64, NONE, swap_64),

    LOAD("ubyte", 8, U8, 0),
    LOAD("sbyte", 9, I8, 0),
    LOAD("ushort", 10, U16, 0),
    LOAD("sshort", 11, I16, 0),
    LOAD("dword", 12, U32, 0),
    LOAD("dwordx2", 13, U64, 0),
    LOAD("dwordx3", 15, B96, 0),
    LOAD("dwordx4", 14, B128, 0),
    LOAD("ubyte_d16", 32, U8, KEEPS_HALF),
    LOAD("sbyte_d16", 34, I8, KEEPS_HALF),
    LOAD("short_d16", 36, U16, KEEPS_HALF),
    LOAD("ubyte_d16_hi", 33, U8, KEEPS_HALF | HIGH_HALF),
    LOAD("sbyte_d16_hi", 35, I8, KEEPS_HALF | HIGH_HALF),
    LOAD("short_d16_hi", 37, U16, KEEPS_HALF | HIGH_HALF),
    STORE("byte", 24, U8, 0),
    STORE("short", 26, U16, 0),
    STORE("dword", 28, U32, 0),
    STORE("dwordx2", 29, U64, 0),
    STORE("dwordx3", 31, B96, 0),
    STORE("dwordx4", 30, B128, 0),
    STORE("byte_d16_hi", 25, U8, HIGH_HALF),
    STORE("short_d16_hi", 27, U16, HIGH_HALF),
    GLOBAL_ATOMIC(swap, 48, false),
    GLOBAL_ATOMIC(cmpswap, 49, true),
    GLOBAL_ATOMIC(add, 50, false),
    GLOBAL_ATOMIC(sub, 51, false),
    GLOBAL_ATOMIC(smin, 53, false),
    GLOBAL_ATOMIC(umin, 54, false),
    GLOBAL_ATOMIC(smax, 55, false),
    GLOBAL_ATOMIC(umax, 56, false),
    GLOBAL_ATOMIC(and, 57, false),
    GLOBAL_ATOMIC(or, 58, false),
    GLOBAL_ATOMIC(xor, 59, false),
    GLOBAL_ATOMIC(inc, 60, false),
    GLOBAL_ATOMIC(dec, 61, false),
    GLOBAL_ATOMIC(fcmpswap, 62, true),
    GLOBAL_ATOMIC(fmin, 63, false),
    GLOBAL_ATOMIC(fmax, 64, false),
    {"global_atomic_csub", GLOBAL, 52, update, U32, {NONE, U32}, .atomic = csub_32},
    {},
};
