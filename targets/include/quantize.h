/* Float products in 16-bit integers. A row and a column each have a norm of at most 2^15, so their product fits. */
#pragma once
#include "elementary.h"
#include "vectorize.h"

/* Returns what one step of `out` stands for. Returns -1 instead if rounding would drown much of the row, as it
   does when a few elements dwarf the others, or if the row is too small or too large for its squares. */
SCALAR float quantize_row(int16_t *restrict out, const float *restrict row, index_t count, float squares) {
    const int is_in_range = squares > 1e-30f && squares < 1e30f;
    const float norm = sqrt_f32(squares), scale = is_in_range ? 32000 / norm : 0, faint = norm / (32 * sqrt_f32(count));
    int32_t nonzero = 0, audible = 0;
    VECTORIZED for (index_t k = 0; k < count; k++) {
        /* Adding this leaves the rounded integer in the low bits. */
        out[k] = (int16_t)bits_of_f32(row[k] * scale + 0x1.8p23f);
        nonzero += row[k] != 0;
        audible += abs_f32(row[k]) > faint;
    }
    if (count % 2) out[count] = 0;
    return nonzero == 0 ? 0 : is_in_range && 4 * audible >= nonzero ? norm / 32000 : -1;
}

/* One row of floats times one panel of integers. */
SCALAR void sum_exactly(float *restrict sums, const float *restrict row, index_t count, const int16_t *panel, index_t width) {
    for (index_t c = 0; c < width; c++) sums[c] = 0;
    ROLLED for (index_t k = 0; k < count; k += 2, panel += 2 * width) {
        const float even = row[k], odd = k + 1 < count ? row[k + 1] : 0;
        VECTORIZED for (index_t c = 0; c < width; c++) sums[c] += even * panel[2 * c] + odd * panel[2 * c + 1];
    }
}
