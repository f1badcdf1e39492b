/* The loops that measure a processor's limits. VECTOR_BYTES and SUMS come from the command line. */
#include <stdint.h>

typedef float vector __attribute__((vector_size(VECTOR_BYTES)));

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT
#endif

/* A multiply-add on each of SUMS vectors a round, none waiting for another. */
EXPORT void multiply_add(vector *values, int64_t rounds) {
    vector sums[SUMS], scale = values[SUMS], shift = values[SUMS + 1];
    for (int i = 0; i < SUMS; i++) sums[i] = values[i];
    while (rounds--)
#pragma unroll
        for (int i = 0; i < SUMS; i++) sums[i] = sums[i] * scale + shift;
    for (int i = 0; i < SUMS; i++) values[i] = sums[i];
}

/* Reads `bytes` a round, as several streams, since one leaves the prefetchers idle. */
EXPORT void read_streams(const volatile vector *data, int64_t rounds, int64_t bytes, int64_t streams) {
    enum { STEP = 256 / VECTOR_BYTES };
    const int64_t length = bytes / VECTOR_BYTES / streams;
    while (rounds--)
        for (int64_t at = 0; at + STEP <= length; at += STEP)
            for (int64_t stream = 0; stream < streams; stream++)
#pragma unroll
                for (int i = 0; i < STEP; i++) (void)data[stream * length + at + i];
}
