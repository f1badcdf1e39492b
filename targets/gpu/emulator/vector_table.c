// Turns each row of vector.def into a loop over the lanes, and into an opcode.
#include "isa.h"
#include "numerics.h"

#define BITS_OF(Value) typeof(__builtin_choose_expr(sizeof(Value) == 8, (u64)0, (u32)0))

INLINE u64 get_lane(const Row *rows, u32 lane, size_t size) {
    return size == 8 ? (u64)rows[1].lane[lane] << 32 | rows[0].lane[lane] : rows[0].lane[lane];
}

INLINE void set_lane(Row *rows, u32 lane, size_t size, u64 value) {
    rows[0].lane[lane] = value;
    if (size == 8)
        rows[1].lane[lane] = value >> 32;
}

#define SOURCE(Value, name, rows) \
    [[maybe_unused]] Value name = BIT_CAST(Value, (BITS_OF(Value))get_lane(rows, lane, sizeof(Value)))

#define LANE_FUNCTION(name, R, A, B, C, traits, expression)                                      \
    static Mask name(Row *results, const Row *as, const Row *bs, const Row *cs, Mask flags_in) { \
        Mask flags_out = 0;                                                                      \
        FOR_LANES(lane) {                                                                        \
            SOURCE(VALUE(A), a, as);                                                             \
            SOURCE(VALUE(B), b, bs);                                                             \
            SOURCE(VALUE(C), c, cs);                                                             \
            bool flag = flags_in >> lane & 1;                                                    \
            VALUE(R) result = (expression);                                                      \
            if (R != NONE)                                                                       \
                set_lane(results, lane, sizeof result, BIT_CAST(BITS_OF(result), result));       \
            if ((traits) & WRITES_MASK)                                                          \
                flags_out |= (Mask)flag << lane;                                                 \
        }                                                                                        \
        return flags_out;                                                                        \
    }

// `c` is the set of relations for which the comparison holds.
#define COMPARISON(name, T) LANE_FUNCTION(name, NONE, T, T, U32, WRITES_MASK, flag = RELATION(a, b) & c)
COMPARISON(compare_i32, I32)
COMPARISON(compare_u32, U32)
COMPARISON(compare_f32, F32)
COMPARISON(compare_i64, I64)
COMPARISON(compare_u64, U64)
COMPARISON(compare_f64, F64)

INLINE i64 saturate_as(Type type, i64 x) {
    return type == I32 ? CLAMP(x, INT32_MIN, INT32_MAX) : CLAMP(x, 0, UINT32_MAX);
}

#define OP(name, number, R, A, B, C, traits, expression) LANE_FUNCTION(name, R, A, B, C, traits, expression)
#define CLAMPING(name, number, R, A, B, C, expression) \
    LANE_FUNCTION(name, R, A, B, C, 0, expression)     \
    LANE_FUNCTION(name##_saturating, R, A, B, C, 0, saturate_as(R, expression))
#define LIKE(...)
#define COMPARE(...)
#include "vector.def"

#define OPCODE(name, number, R, A, B, C, traits, ...)                     \
    {name, (number) < MAX_OPCODES ? VOP3 : VOP3P, (number) % MAX_OPCODES, \
     (traits) & PACKED ? execute_packed : (traits) & TWO_WORDS ? execute_two_words : execute_vector, R, {A, B, C}, traits, __VA_ARGS__},

const Opcode vector_opcodes[] = {
#define OP(name, number, R, A, B, C, traits, expression) \
    OPCODE(#name, number, R, A, B, C, traits, .lanewise = name)
#define CLAMPING(name, number, R, A, B, C, expression) \
    OPCODE(#name, number, R, A, B, C, 0, .lanewise = name, .saturating = name##_saturating)
#define LIKE(name, number, R, A, B, C, traits, other) \
    OPCODE(#name, number, R, A, B, C, traits, .lanewise = other)
#define COMPARE(name, number, T, function, holds)                                                           \
    OPCODE("v_cmp_" #name, number, NONE, T, T, NONE, WRITES_MASK, .lanewise = function, .relations = holds) \
    OPCODE("v_cmpx_" #name, number + 16, NONE, T, T, NONE, WRITES_MASK | WRITES_EXEC, .lanewise = function, \
           .relations = holds)
#include "vector.def"
    {},
};
