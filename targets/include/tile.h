/* How a kernel calls the function that multiplies a block of rows by a panel, one register tile at a time. */
#pragma once
#include "transpose.h"

typedef struct {
    const void *panel;    /* the right operand: for each k, one row of the tile's width */
    const void **runs;    /* the left: a pointer for each row, and then the same for each further tap */
    index_t rows;
    index_t taps, length; /* each row is `taps` runs of `length` lanes */
    index_t runs_per_tap; /* in `runs`, from one tap's pointers to the next's */
    index_t skip;         /* lanes to pass over at the start of each run */
    void *sums;
    index_t sums_stride;
    int accumulates; /* onto what is in `sums` */
    /* The tiles fetch `ahead_bytes` of weights between them: by default, as many as follow this piece of the panel. */
    const char *ahead;
    index_t ahead_bytes;
    /* And each its own part of up to two arrays that the epilogue will go through, `stream_stride` bytes a row. */
    const char *streams[2];
    index_t stream_stride;
    /* A paired tile pairs the first `paired_rows`, and takes these terms off sums that it does not accumulate. */
    index_t paired_rows;
    const float *row_terms, *column_terms;
} tile_job;

typedef void tile_function(const tile_job *job);
