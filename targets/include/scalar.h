/* What the scalar headers share. They are freestanding and choose by selects, never by branches, so one
 * source vectorizes on every processor and does not diverge on a GPU. */
#pragma once

#include <stdint.h>

#define SCALAR static inline __attribute__((always_inline, unused))

SCALAR uint32_t bits_of_f32(float x) { return __builtin_bit_cast(uint32_t, x); }
SCALAR uint64_t bits_of_f64(double x) { return __builtin_bit_cast(uint64_t, x); }
SCALAR float f32_of_bits(uint32_t bits) { return __builtin_bit_cast(float, bits); }
SCALAR double f64_of_bits(uint64_t bits) { return __builtin_bit_cast(double, bits); }
