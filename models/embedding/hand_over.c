/* Prints how long a job takes to reach a second thread, while that one is awake and once it has gone to sleep. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "pool.h"
#include "system.h"

static _Atomic int64_t arrival;

/* The first task keeps the caller busy until another thread has begun the second. */
static void work(const void *closure, int64_t begin, int64_t end, void *scratch) {
    if (begin == 1) arrival = aotc_nanoseconds();
    while (!arrival) continue;
}

static int compare(const void *a, const void *b) { return (int)(*(const int64_t *)a - *(const int64_t *)b); }

static double median_seconds(aotc_pool *pool, int rest_microseconds) {
    int64_t delays[101];
    for (int i = 0; i < 101; i++) {
        if (rest_microseconds) usleep(rest_microseconds);
        arrival = 0;
        int64_t start = aotc_nanoseconds();
        pool->run(pool, work, NULL, 2, 1, 0);
        delays[i] = arrival - start;
    }
    qsort(delays, 101, sizeof *delays, compare);
    return delays[50] * 1e-9;
}

int main(void) {
    aotc_pool *pool;
    if (aotc_pool_open(2, &pool)) return 1;
    double asleep = median_seconds(pool, 3000);
    printf("%g %g\n", median_seconds(pool, 0), asleep);
    aotc_pool_close(pool);
}
