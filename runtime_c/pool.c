/* Each worker watches a word of its own, so a job costs a cache line a thread and no lock. The caller never
   waits for a worker that has not begun: it does that one's share and takes the job back. So a sleeping or
   preempted worker delays nothing. */
#include "pool.h"

#include <stdatomic.h>
#include <string.h>

#include "message.h"
#include "processor.h"
#include "program.h"
#include "system.h"

/* A waiting thread spins, then also offers its core to others, and then, if it is a worker, sleeps. */
enum { YIELD_AFTER_NS = 20 * 1000, SLEEP_AFTER_NS = 1000 * 1000 };

enum { TAG_BYTES = 64 }; /* of scratch, zero when a job starts */

enum { IDLE, ASLEEP, POSTED, BUSY, DISMISSED };

typedef struct thread_pool thread_pool;

typedef struct {
    _Alignas(128) atomic_int state; /* 128: neighbouring lines are fetched in pairs */
    _Atomic int64_t next;           /* what is left of its share */
    int64_t end;
    void *scratch;
    size_t scratch_bytes;
    thread_pool *pool;
    aotc_thread thread;
    aotc_monitor bed;
} worker;

struct thread_pool {
    aotc_pool interface;
    int32_t running; /* the caller, which is worker 0, included */
    unsigned forks;
    /* The job */
    aotc_work *work;
    const void *closure;
    int64_t grain;
    int32_t sharers;
    worker workers[];
};

/* Does tasks from every share, its own first, until none is left. */
static void do_tasks(worker *self) {
    thread_pool *pool = self->pool;
    int64_t grain = pool->grain;
    memset(self->scratch, 0, TAG_BYTES);
    for (int32_t i = 0; i < pool->sharers; i++) {
        worker *owner = &pool->workers[(self - pool->workers + i) % pool->sharers];
        int64_t begin = atomic_load_explicit(&owner->next, memory_order_relaxed);
        while (begin < owner->end) {
            /* Ever smaller bites, so that the threads finish together. */
            int64_t left = owner->end - begin;
            int64_t end = begin + (left < 2 * grain ? left : left / 4 > grain ? left / 4 : grain);
            if (!atomic_compare_exchange_weak(&owner->next, &begin, end)) continue;
            pool->work(pool->closure, begin, end, self->scratch);
            begin = end;
        }
    }
}

/* Spins for as long as the worker is in `state`, or until `limit_ns` have passed. */
static void spin_while(worker *watched, int state, int64_t limit_ns) {
    for (int64_t start = 0;;) {
        for (int i = 0; i < 32; i++) {
            if (atomic_load_explicit(&watched->state, memory_order_acquire) != state) return;
            aotc_pause();
        }
        int64_t now = aotc_nanoseconds();
        if (!start) start = now;
        if (now - start > limit_ns) return;
        if (now - start > YIELD_AFTER_NS) aotc_yield();
    }
}

static bool change_state(worker *changed, int from, int to) {
    return atomic_compare_exchange_strong(&changed->state, &from, to);
}

static void serve(void *argument) {
    worker *self = argument;
    aotc_enter_float_mode();
    while (atomic_load(&self->state) != DISMISSED) {
        spin_while(self, IDLE, SLEEP_AFTER_NS);
        if (change_state(self, POSTED, BUSY)) {
            do_tasks(self);
            atomic_store_explicit(&self->state, IDLE, memory_order_release);
        } else {
            change_state(self, IDLE, ASLEEP); /* unless a job has just come, or it was started asleep */
            aotc_lock(&self->bed);
            while (atomic_load(&self->state) == ASLEEP) aotc_sleep(&self->bed);
            aotc_unlock(&self->bed);
        }
    }
}

static void tell(worker *told, int state) {
    if (atomic_exchange(&told->state, state) != ASLEEP) return;
    aotc_lock(&told->bed);
    aotc_unlock(&told->bed); /* it is now either waiting, or will see the new state */
    aotc_wake(&told->bed, state == DISMISSED ? NULL : &told->thread);
}

static aotc_status grow_scratch(worker *owner, size_t bytes) {
    void *old = owner->scratch, *fresh = aotc_allocate(bytes);
    if (!fresh) return aotc_out_of_memory(bytes);
    owner->scratch = fresh, owner->scratch_bytes = bytes;
    aotc_free(old);
    return AOTC_OK;
}

static int run_job(aotc_pool *interface, aotc_work *work, const void *closure, int64_t tasks, int64_t grain,
                   size_t scratch_bytes) {
    thread_pool *pool = (thread_pool *)interface;
    worker *workers = pool->workers;
    if (tasks <= 0) return AOTC_OK;
    if (grain < 1) grain = 1;
    if (scratch_bytes < TAG_BYTES) scratch_bytes = TAG_BYTES;
    int32_t sharers = pool->running;
    if (tasks / grain < sharers) sharers = tasks < grain ? 1 : (int32_t)(tasks / grain);
    for (int32_t i = 0; i < sharers; i++)
        if (workers[i].scratch_bytes < scratch_bytes) AOTC_TRY(grow_scratch(&workers[i], scratch_bytes));
    if (sharers == 1) {
        work(closure, 0, tasks, memset(workers[0].scratch, 0, TAG_BYTES));
        return AOTC_OK;
    }

    pool->work = work, pool->closure = closure, pool->grain = grain, pool->sharers = sharers;
    int64_t share = tasks / sharers, extra = tasks % sharers, begin = 0;
    for (int32_t i = 0; i < sharers; i++) {
        atomic_store_explicit(&workers[i].next, begin, memory_order_relaxed);
        workers[i].end = begin += share + (i < extra);
    }
    for (int32_t i = 1; i < sharers; i++) tell(&workers[i], POSTED);
    do_tasks(&workers[0]);
    for (int32_t i = 1; i < sharers; i++)
        if (!change_state(&workers[i], POSTED, IDLE)) spin_while(&workers[i], BUSY, INT64_MAX);
    return AOTC_OK;
}

static void forget_parents_threads(thread_pool *pool) {
    if (pool->forks != aotc_fork_count()) pool->running = 1, pool->forks = aotc_fork_count();
}

aotc_status aotc_pool_start(aotc_pool *interface) {
    thread_pool *pool = (thread_pool *)interface;
    for (forget_parents_threads(pool); pool->running < interface->threads; pool->running++) {
        worker *fresh = &pool->workers[pool->running];
        atomic_store(&fresh->state, ASLEEP);
        aotc_monitor_init(&fresh->bed);
        fresh->thread = (aotc_thread){.function = serve, .argument = fresh};
        AOTC_TRY(aotc_thread_start(&fresh->thread));
    }
    return AOTC_OK;
}

aotc_status aotc_pool_open(int32_t threads, aotc_pool **interface) {
    size_t bytes = sizeof(thread_pool) + (size_t)threads * sizeof(worker);
    thread_pool *pool = aotc_allocate(bytes);
    if (!pool) return aotc_out_of_memory(bytes);
    memset(pool, 0, bytes);
    pool->interface = (aotc_pool){threads, run_job};
    pool->running = 1;
    for (int32_t i = 0; i < threads; i++) pool->workers[i].pool = pool;
    *interface = &pool->interface;
    return aotc_pool_start(*interface);
}

void aotc_pool_close(aotc_pool *interface) {
    thread_pool *pool = (thread_pool *)interface;
    if (!pool) return;
    forget_parents_threads(pool);
    for (int32_t i = 1; i < pool->running; i++) tell(&pool->workers[i], DISMISSED);
    for (int32_t i = 1; i < pool->running; i++) {
        aotc_thread_join(&pool->workers[i].thread);
        aotc_monitor_destroy(&pool->workers[i].bed);
    }
    for (int32_t i = 0; i < interface->threads; i++) aotc_free(pool->workers[i].scratch);
    aotc_free(pool);
}
