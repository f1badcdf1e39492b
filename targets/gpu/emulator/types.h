// The vocabulary that every file shares: numbers, lanes and bit fields.
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef uint8_t u8;
typedef int8_t i8;
typedef uint16_t u16;
typedef int16_t i16;
typedef uint32_t u32;
typedef int32_t i32;
typedef uint64_t u64;
typedef int64_t i64;
typedef _Float16 f16;
typedef float f32;
typedef double f64;

// The library is built once for each width of wave.
enum { LANES = WAVE_SIZE };

#if WAVE_SIZE == 64
typedef u64 Mask; // one bit for each lane
#else
typedef u32 Mask;
#endif
#define ALL_LANES ((Mask)-1)

// One vector register. A wider value takes consecutive rows, low word first.
typedef struct {
    alignas(64) u32 lane[LANES];
} Row;

// Lanes never depend on each other, even where a result overwrites its source.
#define FOR_LANES(lane) \
    _Pragma("clang loop vectorize(assume_safety)") for (u32 lane = 0; lane < LANES; lane++)

#define FOR_ACTIVE_LANES(lane, mask) \
    for (Mask rest_ = (mask), lane; rest_ && (lane = __builtin_ctzg(rest_), true); rest_ &= rest_ - 1)

#define INLINE [[gnu::always_inline]] static inline
#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CLAMP(x, low, high) MIN(MAX(x, low), high)
#define BIT_CAST(Type, value) (((union { typeof(value) from; Type to; }){(value)}).to)

// What nothing has written yet holds this: a NaN as f16, bf16, f32 and f64, and no valid index.
enum : u32 { POISON = 0x7ff87ff8 };

// For 1 <= count <= 32.
INLINE u32 bits(u32 word, u32 first, u32 count) { return word >> first & ~0u >> (32 - count); }
INLINE i32 signed_bits(u32 word, u32 first, u32 count) {
    return (i32)(word >> first << (32 - count)) >> (32 - count);
}

INLINE u64 round_up(u64 size, u64 unit) { return (size + unit - 1) / unit * unit; }
