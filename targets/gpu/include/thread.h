/* What a thread uses on any GPU: addresses, short vectors, divisions, and values from other lanes. */
#pragma once

#include "index.h"
#include "platform.h"

#define UNROLLED _Pragma("unroll")
#define ROLLED _Pragma("nounroll")

/* A thread works on a few adjacent elements at once, and `e` says which. */
#define EACH(width) UNROLLED for (int e = 0; e < (width); e++)
#define VECTOR(type, width) type __attribute__((ext_vector_type(width)))

/* `base[offset]`. An offset in bytes that fits 32 bits takes one register, and no wide addition. */
#define AT(base, offset)                         \
    (*(sizeof *(base) > 4 ? (base) + (offset)    \
                          : (__typeof__(&*(base)))((char *)(base) + (uint32_t)(offset) * (uint32_t)sizeof *(base))))

/* The `width` elements from there on. */
#define VECTOR_AT(base, offset, width)                                                              \
    (*({                                                                                            \
        typedef VECTOR(__typeof_unqual__(*(base)), width) __attribute__((aligned(sizeof *(base)))) span; \
        (span *)&AT(base, offset);                                                                  \
    }))

/* For operands that are not negative, given the host's `INT64_MAX / divisor`: two multiplications. */
SCALAR index_t quotient_by(index_t a, int64_t reciprocal) {
    const uint64_t twice = 2 * (uint32_t)a, above = (uint64_t)reciprocal + 1;
    return (twice * (above >> 32) + (twice * (uint32_t)above >> 32)) >> 32;
}
SCALAR index_t remainder_by(index_t a, index_t b, int64_t reciprocal) { return a - quotient_by(a, reciprocal) * b; }

/* `word_of_partner`, for any type. */
#define OF_PARTNER(x, bit)                                                                    \
    ({                                                                                        \
        union { uint32_t words[2]; __typeof_unqual__(x) value; } both = {{0, 0}};             \
        both.value = (x);                                                                     \
        both.words[0] = word_of_partner(both.words[0], bit);                                  \
        if (sizeof both.value > 4) both.words[1] = word_of_partner(both.words[1], bit);       \
        both.value;                                                                           \
    })
