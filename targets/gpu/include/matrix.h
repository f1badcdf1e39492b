/* The matrix units, behind one interface: a wave multiplies 16 rows by 16 columns of fp16, four quads deep.
 *
 * A lane brings FRAGMENT_QUADS quads of each side, and gets SUM_QUADS quads of sums, each of four adjacent
 * columns. The units do not care in what order the depth comes, nor which column is which, so the functions
 * below choose what suits a wide read and a wide store. AMD's units get the sides swapped, as they give each
 * lane a column of their result. */
#pragma once

#include "thread.h"

typedef VECTOR(uint32_t, 4) fragment_quad;

/* A line's four quads lie together in LDS, shuffled so that no eight lanes meet in a bank. */
SCALAR int32_t place_in_tile(uint32_t line, uint32_t quad) { return line * 4 + (quad ^ (line / 2 + line / 8 * 2) % 4); }

#if defined(__NVPTX__)

enum { FRAGMENT_QUADS = 2, SUM_QUADS = 2 };
typedef VECTOR(float, 8) fragment_sums;

SCALAR int32_t left_place(uint32_t lane, int q) { return place_in_tile(lane / 4 + 8 * q, lane % 4); }
SCALAR int32_t right_place(uint32_t lane, int q) { return place_in_tile(lane / 8 * 4 + 2 * q + lane / 4 % 2, lane % 4); }
SCALAR int32_t sum_row(uint32_t lane, int s) { return lane / 4 + 8 * s; }
SCALAR int32_t sum_column_quad(uint32_t lane, int s) { return lane % 4; }

SCALAR fragment_sums multiply_fragments(const fragment_quad *a, const fragment_quad *b, fragment_sums sums) {
    UNROLLED for (int q = 0; q < 2; q++) {
        float c[] = {sums[2 * q], sums[2 * q + 1], sums[2 * q + 4], sums[2 * q + 5]};
#if AOTC_SM >= 80
        EACH(2) __asm__ volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
                        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                        : "r"(a[0][2 * e]), "r"(a[1][2 * e]), "r"(a[0][2 * e + 1]), "r"(a[1][2 * e + 1]),
                          "r"(b[q][2 * e]), "r"(b[q][2 * e + 1]));
#else
        EACH(4) __asm__ volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
                        "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                        : "r"(a[0][e]), "r"(a[1][e]), "r"(b[q][e]));
#endif
        sums[2 * q] = c[0], sums[2 * q + 1] = c[1], sums[2 * q + 4] = c[2], sums[2 * q + 5] = c[3];
    }
    return sums;
}

#elif defined(__GFX9__)

enum { FRAGMENT_QUADS = 1, SUM_QUADS = 1 };
typedef VECTOR(float, 4) fragment_sums;

SCALAR int32_t left_place(uint32_t lane, int q) { return place_in_tile(lane % 16, lane / 16); }
SCALAR int32_t right_place(uint32_t lane, int q) { return left_place(lane, q); }
SCALAR int32_t sum_row(uint32_t lane, int s) { return lane % 16; }
SCALAR int32_t sum_column_quad(uint32_t lane, int s) { return lane / 16; }

SCALAR fragment_sums multiply_fragments(const fragment_quad *a, const fragment_quad *b, fragment_sums sums) {
    typedef VECTOR(_Float16, 8) halves;
    const halves x = __builtin_bit_cast(halves, *a), y = __builtin_bit_cast(halves, *b);
    sums = __builtin_amdgcn_mfma_f32_16x16x16f16(y.lo, x.lo, sums, 0, 0, 0);
    return __builtin_amdgcn_mfma_f32_16x16x16f16(y.hi, x.hi, sums, 0, 0, 0);
}

#else

typedef VECTOR(float, 8) fragment_sums;

SCALAR int32_t sum_row(uint32_t lane, int s) { return lane % 16; }
SCALAR int32_t sum_column_quad(uint32_t lane, int s) { return lane / 16 * 2 + s; }

#if defined(__GFX11__)

/* Both halves of the wave bring the whole of each side, and their sums alternate. */
enum { FRAGMENT_QUADS = 4, SUM_QUADS = 2 };

SCALAR int32_t left_place(uint32_t lane, int q) { return place_in_tile(lane % 16, q); }
SCALAR int32_t right_place(uint32_t lane, int q) { return place_in_tile(lane % 2 * 8 + lane % 16 / 2, q); }

SCALAR VECTOR(_Float16, 16) joined_quads(const fragment_quad *quads) {
    return __builtin_bit_cast(VECTOR(_Float16, 16), __builtin_shufflevector(quads[0], quads[1], 0, 1, 2, 3, 4, 5, 6, 7));
}

SCALAR fragment_sums multiply_fragments(const fragment_quad *a, const fragment_quad *b, fragment_sums sums) {
    EACH(2) sums = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(joined_quads(b + 2 * e), joined_quads(a + 2 * e), sums);
    return sums;
}

#else

enum { FRAGMENT_QUADS = 2, SUM_QUADS = 2 };

SCALAR int32_t left_place(uint32_t lane, int q) { return place_in_tile(lane % 16, 2 * q + lane / 16); }
SCALAR int32_t right_place(uint32_t lane, int q) { return left_place(lane, q); }

SCALAR fragment_sums multiply_fragments(const fragment_quad *a, const fragment_quad *b, fragment_sums sums) {
    typedef VECTOR(_Float16, 8) halves;
    EACH(2) sums = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(__builtin_bit_cast(halves, b[e]),
                                                                    __builtin_bit_cast(halves, a[e]), sums);
    return sums;
}

#endif
#endif
