// The matrix units: D = A B + C, with each of them 16 by 16, and A and B in fp16.
#include <string.h>

#include "numerics.h"
#include "wave.h"

enum { SIDE = 16, SUMS = SIDE * SIDE / LANES };

// Lane `l` holds part of row l % 16 of A, and of column l % 16 of B, C and D. With `part` = l / 16, these give
// the depth of its element `e` of A and B, and the row of its element `e` of C and D.
typedef u32 Position(u32 part, u32 e);
static u32 in_fours(u32 part, u32 e) { return 4 * part + e; }
static u32 in_eights(u32 part, u32 e) { return 8 * part + e; }
static u32 in_fours_twice(u32 part, u32 e) { return e / 4 * 8 + 4 * part + e % 4; }
static u32 repeated(u32, u32 e) { return e; }
static u32 alternating(u32 part, u32 e) { return 2 * e + part; }

INLINE const Instruction *multiply(Wave *wave, const Instruction *in, Position *depth_of, Position *row_of) {
    if (exec_mask(wave) != ALL_LANES || in->source[0].kind != VGPR || in->source[1].kind != VGPR)
        fault(wave, in, LAUNCH_FAILURE, "a matrix instruction needs every lane, and operands in registers");
    f32 sides[2][SIDE][SIDE], products[SIDE][SIDE] = {}; // the sides as [depth][line]
    for (u32 side = 0; side < 2; side++) {
        const Row *rows = &wave->vgpr[in->source[side].index];
        for (u32 e = 0; e < 2 * type_words(in->source[side].type); e++) {
            const u32 *words = rows[e / 2].lane;
            if (depth_of == repeated && memcmp(words, words + SIDE, SIDE * sizeof *words) != 0)
                fault(wave, in, LAUNCH_FAILURE, "the halves of the wave hold different operands");
            for (u32 part = 0; part < LANES / SIDE; part++)
                for (u32 line = 0; line < SIDE; line++)
                    sides[side][depth_of(part, e)][line] = from_half(words[part * SIDE + line] >> e % 2 * 16);
        }
    }
    for (u32 row = 0; row < SIDE; row++)
        for (u32 k = 0; k < SIDE; k++)
            for (u32 column = 0; column < SIDE; column++)
                products[row][column] += sides[0][k][row] * sides[1][k][column];
    const Operand *addend = &in->source[2];
    Row sums[SUMS];
    for (u32 e = 0; e < SUMS; e++) {
        if (addend->kind == VGPR)
            sums[e] = wave->vgpr[addend->index + e];
        else
            fill_row(&sums[e], read_scalar(wave, addend));
        for (u32 part = 0; part < LANES / SIDE; part++) {
            u32 *words = sums[e].lane + part * SIDE;
            for (u32 line = 0; line < SIDE; line++)
                words[line] = BIT_CAST(u32, BIT_CAST(f32, words[line]) + products[row_of(part, e)][line]);
        }
    }
    memcpy(&wave->vgpr[in->result.index], sums, sizeof sums);
    return in + 1;
}

static const Instruction *on_cdna(Wave *wave, const Instruction *in) {
    return multiply(wave, in, in_fours, in_fours);
}

static const Instruction *on_rdna(Wave *wave, const Instruction *in) {
    return in->source[0].type == B256 ? multiply(wave, in, repeated, alternating)
                                      : multiply(wave, in, in_fours_twice, in_eights);
}

const Opcode matrix_opcodes[] = {
    {"v_mfma_f32_16x16x16f16", VOP3P, ELSEWHERE, on_cdna, B128, {U64, U64, B128}, MATRIX},
    {"v_wmma_f32_16x16x16_f16", VOP3P, ELSEWHERE, on_rdna, B256, {B256, B256, B256}, MATRIX},
    {},
};
