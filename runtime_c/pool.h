/* The threads behind kernel.h's `aotc_pool`. One thread at a time may use a pool. */
#ifndef AOTC_POOL_H
#define AOTC_POOL_H

#include "kernel.h"
#include "types.h"

/* `threads` counts the caller's. Even on failure, `*pool` is to be closed. */
aotc_status aotc_pool_open(int32_t threads, aotc_pool **pool);

/* Starts whichever threads are not running, as none is in the child of a fork. */
aotc_status aotc_pool_start(aotc_pool *pool);

void aotc_pool_close(aotc_pool *pool);

#endif
