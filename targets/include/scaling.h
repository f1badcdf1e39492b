/* Scales a row of the left operand to the norm that scaling.py gave each column of the weights. */
#pragma once
#include "elementary.h"
#include "vectorize.h"

/* Whether the sum of a row's squares is far enough from underflow and overflow to be trusted. */
SCALAR int is_in_range(float squares) { return squares > 1e-30f && squares < 1e30f; }

/* For paired products, which lose what is faint beside the row's norm. `count` is a multiple of 16. */
typedef struct {
    float unit; /* what 1 now stands for */
    float term; /* the sum of the products of neighbours */
    int can_pair;
} scaled_row;

SCALAR scaled_row scale_row(float *restrict row, index_t count, index_t used, float squares) {
    typedef VECTOR(float, 16) floats;
    /* Half of the exponent, rounded. A row out of range only moves away from the edge that it is near. */
    const uint32_t root = ((bits_of_f32(squares) >> 23) + 128) / 2 << 23;
    const float unit = is_in_range(squares) ? f32_of_bits(root) : squares < 1 ? 0x1p-32f : 0x1p32f;
    const float scale = f32_of_bits(bits_of_f32(0x1p127f) - bits_of_f32(unit));
    /* An element counts as audible in full from a sixteenth of the root mean square, and in part below it. */
    const floats faint = 1.0f / (256 * used);
    floats terms = 0, audible = 0;
    ROLLED for (index_t k = 0; k < count; k += 16) {
        const floats x = *(floats *)(row + k) *= scale;
        terms += x * __builtin_shufflevector(x, x, 1, 0, 3, 2, 5, 4, 7, 6, 9, 8, 11, 10, 13, 12, 15, 14);
        audible += x * x < faint ? x * x : faint;
    }
    const floats both = __builtin_shufflevector(terms, audible, 0, 16, 17, 0, 2, 18, 19, 0, 4, 20, 21, 0, 6, 22, 23, 0)
        + __builtin_shufflevector(terms, audible, 8, 24, 25, 0, 10, 26, 27, 0, 12, 28, 29, 0, 14, 30, 31, 0);
    const VECTOR(float, 8) eight = both.lo + both.hi;
    const VECTOR(float, 4) four = eight.lo + eight.hi;
    return (scaled_row){unit, four.x, is_in_range(squares) & (four.y + four.z >= 1.0f / (256 * 4))};
}

/* To 16-bit integers. A row and a column each have a norm of at most 2^15, so their product fits 32 bits.
   Returns what one step of `out` stands for. */
SCALAR float quantize_row(int16_t *restrict out, const float *restrict row, index_t count, float squares) {
    const float norm = is_in_range(squares) ? sqrt_f32(squares) : 0, scale = norm ? 32000 / norm : 0;
    /* Adding the rounder leaves the rounded integer in the low bits. */
    VECTORIZED for (index_t k = 0; k < count; k++) out[k] = (int16_t)bits_of_f32(row[k] * scale + ROUNDER_F32);
    if (count % 2) out[count] = 0;
    return norm / 32000;
}

/* Whether rounding to such steps spares enough of the row. It does not where a few elements dwarf the others. */
SCALAR int is_audible(const float *restrict row, index_t count, float step) {
    const float faint = step ? step * (1000 / sqrt_f32(count)) : __builtin_inff();
    int32_t balance = 0;
    VECTORIZED for (index_t k = 0; k < count; k++) balance += abs_f32(row[k]) > faint ? 3 : -(row[k] != 0);
    return balance >= 0;
}

/* As `quantize_row`, for what the first rounding lost. Its step is at most `finer_step`. */
SCALAR float quantize_rest(int16_t *restrict out, float *restrict row, const int16_t *restrict first, index_t count, float step) {
    float squares = 0;
    VECTORIZED for (index_t k = 0; k < count; k++) row[k] -= first[k] * step, squares += row[k] * row[k];
    return quantize_row(out, row, count, squares);
}

SCALAR float finer_step(float step, index_t count) { return step > 1e-12f ? step * (sqrt_f32(count) / 64000) : 0; }

/* One row of floats times one panel of integers, which are taken as fractions so that no sum overflows early. */
SCALAR void sum_exactly(float *restrict sums, const float *restrict row, index_t count, const int16_t *panel, index_t width) {
    for (index_t c = 0; c < width; c++) sums[c] = 0;
    ROLLED for (index_t k = 0; k < count; k += 2, panel += 2 * width) {
        const float even = row[k] * 0x1p-15f, odd = k + 1 < count ? row[k + 1] * 0x1p-15f : 0;
        VECTORIZED for (index_t c = 0; c < width; c++) sums[c] += even * panel[2 * c] + odd * panel[2 * c + 1];
    }
}
