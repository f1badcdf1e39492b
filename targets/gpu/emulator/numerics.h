// Arithmetic on one value that takes more than an expression. The opcode tables call it.
#pragma once

#include <math.h>

#include "types.h"

// Integers

// A field of any width; one that starts inside the value may reach past its top.
INLINE u64 unsigned_field(u64 value, u32 first, u32 width) {
    return width >= 64 ? value >> first : value >> first & ((1ull << width) - 1);
}
INLINE i64 signed_field(i64 value, u32 first, u32 width) {
    if (width == 0)
        return 0;
    return width >= 64 ? value >> first : (i64)((u64)(value >> first) << (64 - width)) >> (64 - width);
}

#define LEADING_ZEROS(x) __builtin_clzg(x, -1)
#define TRAILING_ZEROS(x) __builtin_ctzg(x, -1)
#define MEDIAN(a, b, c) MAX(MIN(a, b), MIN(MAX(a, b), c))

INLINE u32 pack_halves(u32 low, u32 high) { return (low & 0xffff) | high << 16; }
INLINE u32 clamp_i16(i32 x) { return CLAMP(x, INT16_MIN, INT16_MAX); }
INLINE u32 clamp_u8(i32 x) { return CLAMP(x, 0, UINT8_MAX); }
INLINE u64 lanes_below(u32 lane) { return (1ull << lane) - 1; }

INLINE i64 multiply_u24(u32 a, u32 b) { return (i64)bits(a, 0, 24) * bits(b, 0, 24); }
INLINE i64 multiply_i24(u32 a, u32 b) { return (i64)signed_bits(a, 0, 24) * signed_bits(b, 0, 24); }

// The mean of each pair of bytes, rounded up where that byte of `up` is odd.
INLINE u32 average_bytes(u32 a, u32 b, u32 up) {
    return (a & b) + ((a ^ b) >> 1 & 0x7f7f7f7f) + ((a ^ b) & up & 0x01010101);
}

INLINE u32 add_with_carry(u32 a, u32 b, bool *carry) {
    u32 sum = a + b + *carry;
    *carry = *carry ? sum <= a : sum < a;
    return sum;
}

INLINE u32 subtract_with_borrow(u32 a, u32 b, bool *borrow) {
    u32 difference = a - b - *borrow;
    *borrow = *borrow ? a <= b : a < b;
    return difference;
}

// v_perm_b32 for one byte: a byte of `pool`, a sign spread over a byte, or a constant.
INLINE u32 select_byte(u64 pool, u32 selector) {
    if (selector < 8)
        return pool >> 8 * selector & 0xff;
    if (selector < 12)
        return pool >> (16 * (selector - 8) + 15) & 1 ? 0xff : 0;
    return selector == 12 ? 0 : 0xff;
}

INLINE u32 permute_bytes(u32 high, u32 low, u32 selectors) {
    u32 result = 0;
#pragma unroll
    for (u32 first = 0; first < 32; first += 8)
        result |= select_byte((u64)high << 32 | low, bits(selectors, first, 8)) << first;
    return result;
}

INLINE i64 dot_signed(u32 a, u32 b, u32 width) {
    i64 sum = 0;
#pragma unroll
    for (u32 first = 0; first < 32; first += width)
        sum += signed_bits(a, first, width) * signed_bits(b, first, width);
    return sum;
}

INLINE i64 dot_unsigned(u32 a, u32 b, u32 width) {
    i64 sum = 0;
#pragma unroll
    for (u32 first = 0; first < 32; first += width)
        sum += bits(a, first, width) * bits(b, first, width);
    return sum;
}

INLINE i64 absolute_differences(u32 a, u32 b, u32 width) {
    i64 sum = 0;
#pragma unroll
    for (u32 first = 0; first < 32; first += width) {
        u32 x = bits(a, first, width), y = bits(b, first, width);
        sum += MAX(x, y) - MIN(x, y);
    }
    return sum;
}

// Comparisons. A comparing opcode holds for a set of these, which its number spells out.

enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };
#define RELATION(a, b) ((a) < (b) ? LESS : (a) == (b) ? EQUAL : (a) > (b) ? GREATER : UNORDERED)

// The bit that v_cmp_class tests: two kinds of NaN, then from minus infinity up to plus infinity.
INLINE u32 float_class(u64 value, u32 exponent_bits, u32 fraction_bits) {
    u64 fraction = unsigned_field(value, 0, fraction_bits);
    u64 exponent = unsigned_field(value, fraction_bits, exponent_bits), top = (1u << exponent_bits) - 1;
    if (exponent == top && fraction)
        return fraction >> (fraction_bits - 1) ? 2 : 1;
    u32 magnitude = exponent == top ? 3 : exponent ? 2 : fraction ? 1 : 0;
    return value >> (exponent_bits + fraction_bits) & 1 ? 1 << 5 >> magnitude : 1 << 6 << magnitude;
}

// Floats

// These pass over a NaN, and put -0 below +0.
#define FLOAT_MIN(a, b) ((a) < (b) || isnan(b) || ((a) == (b) && signbit(a)) ? (a) : (b))
#define FLOAT_MAX(a, b) ((a) > (b) || isnan(b) || ((a) == (b) && signbit(b)) ? (a) : (b))
INLINE f32 min_f32(f32 a, f32 b) { return FLOAT_MIN(a, b); }
INLINE f32 max_f32(f32 a, f32 b) { return FLOAT_MAX(a, b); }

INLINE f32 median_f32(f32 a, f32 b, f32 c) {
    if (isnan(a) || isnan(b) || isnan(c))
        return min_f32(min_f32(a, b), c);
    return max_f32(min_f32(a, b), min_f32(max_f32(a, b), c));
}

// Reciprocals, roots, logarithms and powers take and give no f32 denormals, whatever the mode.
INLINE f32 flush(f32 x) { return fabsf(x) < 0x1p-126f ? copysignf(0, x) : x; }

// Conversions to integers saturate, and turn NaN into 0.
INLINE f64 saturate(f64 x, f64 low, f64 high) { return isnan(x) ? 0 : CLAMP(x, low, high); }
INLINE i32 to_i32(f64 x) { return (i32)saturate(x, INT32_MIN, INT32_MAX); }
INLINE u32 to_u32(f64 x) { return (u32)saturate(x, 0, UINT32_MAX); }

INLINE f32 from_half(u32 word) { return BIT_CAST(f16, (u16)word); }
INLINE u32 to_half(f32 x) { return BIT_CAST(u16, (f16)x); }

INLINE u32 truncate_to_half(f32 x) {
    u32 nearest = to_half(x);
    return nearest - (fabsf(from_half(nearest)) > fabsf(x));
}

// An f32 that rounds to the same f16 as `x` does: an inexact result gets an odd last bit.
INLINE f32 round_to_odd(f64 x) {
    f32 nearest = x;
    u32 toward_zero = BIT_CAST(u32, nearest) - (fabs(nearest) > fabs(x));
    return BIT_CAST(f32, toward_zero | (nearest < x || nearest > x));
}

INLINE f32 dot_halves(u32 a, u32 b, f32 c) {
    return (f64)(from_half(a) * from_half(b)) + from_half(a >> 16) * from_half(b >> 16) + c;
}

// The part above the floor, which never rounds up to 1.
INLINE f64 fraction(f64 x, f64 below_one) { return x - floor(x) > below_one ? below_one : x - floor(x); }

INLINE f64 power_of_two(i32 n) { return BIT_CAST(f64, (u64)(n + 1023) << 52); }
INLINE f64 mantissa(f64 x) { return frexp(x, &(int){}); }

INLINE i32 exponent(f64 x) {
    i32 boost = fabs(x) < 1 ? 64 : 0; // makes a denormal normal
    i32 field = unsigned_field(BIT_CAST(u64, x * power_of_two(boost)), 52, 11);
    return isfinite(x) && x != 0 ? field - boost - 1022 : 0;
}

// The angle of v_sin and v_cos is in turns.
INLINE f64 radians(f64 turns) { return 2 * M_PI * (turns - trunc(turns)); }

// Division is Newton's iteration between v_div_scale, which moves the operands away from overflow
// and from denormals, v_div_fmas, which undoes that in the last step, and v_div_fixup.

typedef struct {
    f64 smallest_normal;
    f64 tiny; // below this, a numerator's residuals would be denormal
    int wide_gap;
    f64 scale;
} DivisionRange;

#define F32_RANGE ((DivisionRange){0x1p-126, 0x1p-103, 96, 0x1p64})
#define F64_RANGE ((DivisionRange){0x1p-1022, 0x1p-969, 768, 0x1p128})

// Scales `x`, which is one of the other two. Sets `rescale` where that changes their quotient.
INLINE f64 division_scale(f64 x, f64 denominator, f64 numerator, DivisionRange range, bool *rescale) {
    *rescale = false;
    if (numerator == 0 || denominator == 0)
        return NAN;
    bool huge_denominator = fabs(denominator) > 1 / range.smallest_normal;
    if (exponent(numerator) - exponent(denominator) >= range.wide_gap) {
        *rescale = true;
        return x == denominator ? x * range.scale : x;
    }
    if (fabs(denominator) < range.smallest_normal)
        return x * range.scale;
    if (fabs(numerator / denominator) < range.smallest_normal) {
        *rescale = true;
        if (huge_denominator)
            return x == denominator ? x / range.scale : x;
        return x == numerator ? x * range.scale : x;
    }
    if (huge_denominator)
        return x / range.scale;
    return fabs(numerator) < range.tiny ? x * range.scale : x;
}

INLINE f32 division_step_f32(f32 a, f32 b, f32 quotient, bool rescale) {
    if (!rescale)
        return fmaf(a, b, quotient);
    f64 scale = F32_RANGE.scale;
    return ((f64)a * b + quotient) * (fabsf(quotient) >= 2 ? scale : 1 / scale);
}

static inline f64 division_step_f64(f64 a, f64 b, f64 quotient, bool rescale) {
    f64 sum = fma(a, b, quotient), scale = F64_RANGE.scale;
    if (!rescale)
        return sum;
    if (fabs(quotient) >= 2)
        return sum * scale;
    // The hardware rounds once. Where scaling to a denormal meets a tie, the sum's error decides it.
    f64 error = fma(a, b, quotient - sum);
    bool tie = fabs(sum - sum / scale * scale) == 0x1p-1074 * scale / 2;
    return (tie && error != 0 ? nextafter(sum, copysign(INFINITY, error)) : sum) / scale;
}

INLINE f64 division_fixup(f64 quotient, f64 denominator, f64 numerator) {
    if (!isfinite(numerator) || !isfinite(denominator) || numerator == 0 || denominator == 0)
        return numerator / denominator;
    f64 magnitude = isnan(quotient) ? INFINITY : fabs(quotient); // the iteration overflowed
    return (numerator < 0) != (denominator < 0) ? -magnitude : magnitude;
}
