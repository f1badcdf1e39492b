/* Arithmetic on positions. */
#pragma once
#include "integer.h"

/* A GPU divides 64-bit integers slowly, so its kernels index with 32 bits, under a guard on the host. */
#if defined(__AMDGCN__) || defined(__NVPTX__)
typedef int32_t index_t;
typedef uint32_t unsigned_index_t;
#define INDEX_FUNCTION(name) name##_i32
#else
typedef int64_t index_t;
typedef uint64_t unsigned_index_t;
#define INDEX_FUNCTION(name) name##_i64
#endif

#define min_index INDEX_FUNCTION(min)
#define max_index INDEX_FUNCTION(max)
#define floordiv_index INDEX_FUNCTION(floordiv)
#define floormod_index INDEX_FUNCTION(floormod)

/* For operands that are not negative. A divisor of 0 is the size of an empty axis, and nothing is read there. */
SCALAR index_t quotient(index_t a, index_t b) { return (index_t)((unsigned_index_t)a / (unsigned_index_t)(b ? b : 1)); }
SCALAR index_t remainder_of(index_t a, index_t b) { return a - quotient(a, b) * b; }
SCALAR index_t ceil_quotient(index_t a, index_t b) { return quotient(a + b - 1, b); }

/* True of every position, but the compiler cannot know that, and so must work the position out here.
   Left inside a branch of a vectorized loop, a division by an open size is done only for the lanes that take the
   branch, and clang 22 then takes the vector's address from the first lane, which may not be among them. */
SCALAR int is_worked_out(index_t position) { return (int64_t)position != ((int64_t)1 << 61) + 1; }

/* An index from a tensor. It may count from the end; one out of range becomes 0 and sets `*fault` to `code`. */
SCALAR index_t checked_index(int64_t index, index_t extent, int32_t *fault, int32_t code) {
    uint64_t from_start = (uint64_t)index + (index < 0 ? (uint64_t)extent : 0);
    *fault = max_i32(*fault, from_start < (uint64_t)extent ? 0 : code);
    return from_start < (uint64_t)extent ? (index_t)from_start : 0;
}

/* The product of two sizes, held at a limit that no allocation can meet and many of which can be summed. */
SCALAR int64_t capped_product(int64_t a, int64_t b) {
    const int64_t limit = (int64_t)1 << 48;
    int64_t product;
    return a <= 0 || b <= 0 ? 0 : __builtin_mul_overflow(a, b, &product) ? limit : min_i64(product, limit);
}
