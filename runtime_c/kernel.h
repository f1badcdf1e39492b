/* What a CPU kernel sees of the runtime. Freestanding: it needs no C library headers. */
#ifndef AOTC_KERNEL_H
#define AOTC_KERNEL_H

#include <stddef.h>
#include <stdint.h>

/* One argument of a kernel: a buffer or a size. */
typedef union {
    void *buffer;
    int64_t size;
} aotc_arg;

/* Does the tasks from `begin` up to `end`. `scratch` is this thread's own, aligned to 64 bytes, and keeps its
   contents between the calls of one job. Its first 64 bytes are zero when a job starts, so a kernel can keep a
   tag there that says what the rest holds. */
typedef void aotc_work(const void *closure, int64_t begin, int64_t end, void *scratch);

typedef struct aotc_pool aotc_pool;
struct aotc_pool {
    int32_t threads;
    /* Does tasks 0 to `tasks` - 1, in calls of `grain` tasks or more (but for the last), and returns when
       all are done: 0, or a status if there is no memory for the scratch. `grain` tasks or fewer run on
       the calling thread alone. Each thread starts on its own even, contiguous share, the same from call
       to call so that its cache stays useful, and then helps the others. */
    int (*run)(aotc_pool *pool, aotc_work *work, const void *closure, int64_t tasks, int64_t grain,
               size_t scratch_bytes);
};

/* Returns 0, or the status that the pool gave. */
typedef int aotc_kernel(aotc_pool *pool, const aotc_arg *args);

#endif
