/* What CPU kernels tell the compiler and the thread pool. */
#pragma once
#include "index.h"

#define HIDDEN __attribute__((visibility("hidden")))
/* Equal kernels have one name, so that any number of bundles can link into one program. */
#ifdef _WIN32
#define SHARED /* the linker takes no weak definition from an archive, and only one of any other */
#else
#define SHARED HIDDEN __attribute__((weak))
#endif

/* A vector that may lie at any address. */
#define VECTOR(type, lanes) type __attribute__((ext_vector_type(lanes), aligned(1)))

#define PRAGMA(text) _Pragma(#text)
#define UNROLLED PRAGMA(clang loop unroll(full))
#define ROLLED PRAGMA(clang loop unroll(disable) vectorize(disable))
/* The iterations are independent, but for sums and the like, which may be taken in any order. */
#define VECTORIZED PRAGMA(clang loop vectorize(assume_safety) unroll(disable))
#define VECTORIZED_BY(lanes, vectors) \
    PRAGMA(clang loop vectorize(assume_safety) vectorize_width(lanes) interleave_count(vectors) unroll(disable))

/* One vector at a time, and where there are masks, the last few elements too. */
#ifdef __AVX512F__
#define VECTORIZED_TO_END(lanes) PRAGMA(clang loop vectorize_predicate(enable)) VECTORIZED_BY(lanes, 1)
#else
#define VECTORIZED_TO_END(lanes) VECTORIZED_BY(lanes, 1)
#endif

/* With every register in use, the compiler must neither move a sum nor reorder the products. */
#ifdef __AVX512F__
#define ADD_PRODUCT(sum, a, b) __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
#define OPAQUE(vector) __asm__("" : "+v"(vector))
#else
#define ADD_PRODUCT(sum, a, b) ((sum) += (a) * (b))
#define OPAQUE(vector)
#endif

/* The fewest tasks worth handing to another thread, given about how many vector instructions each takes. */
SCALAR index_t grain_for(index_t task_cost) { return 1 + quotient(16384, task_cost + 1); }

SCALAR index_t round_up(index_t size, index_t unit) { return ceil_quotient(size, unit) * unit; }

/* Takes `bytes` from the front of a thread's scratch. */
SCALAR void *carve(char *restrict *scratch, index_t bytes) {
    *scratch += round_up(bytes, 64);
    return __builtin_assume_aligned(*scratch - round_up(bytes, 64), 64);
}

/* Floats as integers in the same order, with NaN above all: the greatest of many then takes one instruction
   each, where a float maximum that keeps NaN takes five. */
SCALAR int32_t mirrored(int32_t bits) { return bits ^ (int32_t)((uint32_t)(bits >> 31) >> 1); }
SCALAR int32_t rank_of_f32(float x) { return x != x ? INT32_MAX : mirrored((int32_t)bits_of_f32(x)); }
SCALAR float f32_of_rank(int32_t rank) { return f32_of_bits((uint32_t)mirrored(rank)); }
