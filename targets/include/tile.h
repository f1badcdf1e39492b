/* How a kernel calls the function that multiplies one register tile. */
#pragma once
#include "vectorize.h"

/* What the tiles that share a piece of a panel have in common. */
typedef struct {
    const void *panel;    /* the right operand: for each k, one row of the tile's width */
    index_t taps, length; /* each row of the left operand is `taps` runs of `length` elements */
    index_t runs_per_tap; /* in the table of runs, from one tap's pointers to the next's */
    index_t skip;         /* elements to pass over at the start of each run */
    index_t out_stride;
    int accumulates; /* onto what is in `out` */
    /* Memory to prefetch on the way, and how many bytes to move on after each round of the loop. */
    const char *ahead;
    index_t ahead_step;
} tile_job;

/* `runs` holds a pointer for each row, and then the same for each further tap. */
typedef HIDDEN void tile_function(const tile_job *job, index_t rows, const void *const *runs, void *out);

/* Rows shared out evenly between tiles, since a tile with few rows is slow: `extra` of them get one more. */
typedef struct {
    index_t tiles, rows, extra;
} row_split;

SCALAR row_split split_rows(index_t rows, index_t most) {
    const index_t tiles = ceil_quotient(rows, most);
    return (row_split){tiles, quotient(rows, tiles), remainder_of(rows, tiles)};
}

/* Has the tiles that use this piece of the panel fetch the next piece between them. */
SCALAR void prefetch_next(tile_job *job, index_t row_bytes, index_t step, index_t tiles) {
    /* A lone tile reads from memory as it goes, and looks just far enough ahead to hide the latency. */
    job->ahead = (const char *)job->panel + (tiles > 1 ? job->taps * job->length * row_bytes : 2048);
    job->ahead_step = ceil_quotient(step * row_bytes, tiles);
}

SCALAR void after_tile(tile_job *job, index_t step) { job->ahead += job->taps * (job->length / step) * job->ahead_step; }

/* `to[k][c] = from[c][k]`, for `columns` that are a multiple of 4, and `depth` rounded up to one. */
SCALAR void transpose_f32(float *restrict to, const float *restrict from, index_t columns, index_t depth) {
    typedef VECTOR(float, 4) four;
    ROLLED for (index_t k = 0; k < depth; k += 4) {
        for (index_t c = 0; c < columns; c += 4) {
            four rows[4], pairs[4];
            UNROLLED for (int i = 0; i < 4; i++) rows[i] = *(const four *)(from + (c + i) * round_up(depth, 4) + k);
            UNROLLED for (int i = 0; i < 4; i += 2) {
                pairs[i] = __builtin_shufflevector(rows[i], rows[i + 1], 0, 4, 1, 5);
                pairs[i + 1] = __builtin_shufflevector(rows[i], rows[i + 1], 2, 6, 3, 7);
            }
            UNROLLED for (int i = 0; i < 2; i++) {
                *(four *)(to + (k + 2 * i) * columns + c) = __builtin_shufflevector(pairs[i], pairs[i + 2], 0, 1, 4, 5);
                *(four *)(to + (k + 2 * i + 1) * columns + c) = __builtin_shufflevector(pairs[i], pairs[i + 2], 2, 3, 6, 7);
            }
        }
    }
}
