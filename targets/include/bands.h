/* A chain of kernels that go down each image together, so that what they pass on stays in cache. */
#pragma once
#include "kernel.h"
#include "vectorize.h"

/* Its kernel's tasks go through the images in order, equally many for each granule of lines. */
typedef struct {
    aotc_kernel *kernel;
    index_t lines, line_bytes, granule; /* of its output, in one image */
    index_t count;                      /* of arguments */
    const aotc_arg *args;
    const int8_t *sources; /* for each argument, the stage whose output it is, or -1 for one in memory */
} band_stage;

/* Line y of the reader needs the writer's lines from y * stride + low to y * stride + high. */
typedef struct {
    index_t reader, writer, stride, low, high;
} band_link;

typedef struct {
    index_t images, stage_count, link_count;
    const band_stage *stages;
    const band_link *links; /* the last reader's first */
    index_t band_bytes;     /* for what a band passes on */
} band_chain;

typedef int band_driver(aotc_pool *pool, const band_chain *chain);
