/* Transposes 32-bit elements in registers, a square at a time. */
#pragma once
#include "vectorize.h"

#if defined(__AVX512F__)
#define SQUARE 16
#define ZIP(i) i, i + 16, i + 1, i + 17, i + 2, i + 18, i + 3, i + 19, i + 4, i + 20, i + 5, i + 21, i + 6, i + 22, i + 7, i + 23
#else
#define SQUARE 4 /* before AVX-512, no one instruction interleaves wider vectors */
#define ZIP(i) i, i + 4, i + 1, i + 5
#endif

/* `to[c][r] = from[r][c]`, with `rows` and `columns` each rounded up to a square's side, which is at most 16. */
SCALAR void transpose32(void *restrict to, index_t to_stride, const void *restrict from, index_t from_stride, index_t rows, index_t columns) {
    typedef VECTOR(float, SQUARE) side;
    ROLLED for (index_t c = 0; c < columns; c += SQUARE) {
        ROLLED for (index_t r = 0; r < rows; r += SQUARE) {
            side lines[SQUARE], zipped[SQUARE];
            UNROLLED for (int i = 0; i < SQUARE; i++) lines[i] = *(const side *)((const float *)from + (r + i) * from_stride + c);
            UNROLLED for (int round = 1; round < SQUARE; round *= 2) {
                UNROLLED for (int i = 0; i < SQUARE / 2; i++) {
                    zipped[2 * i] = __builtin_shufflevector(lines[i], lines[i + SQUARE / 2], ZIP(0));
                    zipped[2 * i + 1] = __builtin_shufflevector(lines[i], lines[i + SQUARE / 2], ZIP(SQUARE / 2));
                }
                UNROLLED for (int i = 0; i < SQUARE; i++) lines[i] = zipped[i];
            }
            UNROLLED for (int i = 0; i < SQUARE; i++) *(side *)((float *)to + (c + i) * to_stride + r) = lines[i];
        }
    }
}
