/* All that the runtime asks of the operating system. One system_*.c implements it for each. */
#ifndef AOTC_SYSTEM_H
#define AOTC_SYSTEM_H

#include <stdbool.h>

#include "types.h"

#ifdef _WIN32
typedef void *aotc_mutex, *aotc_condition, *aotc_thread_handle;
#else
#include <pthread.h>
typedef pthread_mutex_t aotc_mutex;
typedef pthread_cond_t aotc_condition;
typedef pthread_t aotc_thread_handle;
#endif

/* Memory, aligned to 256, and on huge pages if it is large. NULL if there is none. */
void *aotc_allocate(uint64_t bytes);
void aotc_free(void *memory);
/* Gives back the pages of an allocation, and keeps its addresses. */
void aotc_discard(void *memory, size_t bytes);
void aotc_prefer_huge_pages(const void *memory, size_t bytes);

/* Paths are in UTF-8. Maps a whole file for reading. Returns NULL, or why it could not. */
const char *aotc_map_file(const char *path, const unsigned char **data, size_t *bytes);
void aotc_unmap_file(const unsigned char *data, size_t bytes);
/* The folder of the library or program that holds this runtime; "." if that is not known. */
const char *aotc_own_folder(void);

/* A lock, and a condition to wait for under it. All zeros is not a valid one. */
typedef struct {
    aotc_mutex mutex;
    aotc_condition condition;
} aotc_monitor;
void aotc_monitor_init(aotc_monitor *monitor);
void aotc_monitor_destroy(aotc_monitor *monitor);
void aotc_lock(aotc_monitor *monitor);
void aotc_unlock(aotc_monitor *monitor);
void aotc_sleep(aotc_monitor *monitor);

/* The lock on what contexts share. The child of a fork finds it free. */
aotc_monitor *aotc_global_lock(void);
/* How many forks lie between the process that loaded this runtime and this one. */
unsigned aotc_fork_count(void);

/* This thread's AOTC_MESSAGE_BYTES. NULL if it has none yet and `make` is false, or if there is no memory. */
char *aotc_message_buffer(bool make);

typedef struct {
    void (*function)(void *argument);
    void *argument;
    aotc_thread_handle handle;
} aotc_thread;
aotc_status aotc_thread_start(aotc_thread *thread);
void aotc_thread_join(aotc_thread *thread);
/* Wakes the thread that sleeps on a monitor, to run beside the caller. `sleeper` is NULL if it is about to end. */
void aotc_wake(aotc_monitor *monitor, aotc_thread *sleeper);
void aotc_yield(void);
/* The physical cores that this process may use, within its affinity and its container's quota. */
int32_t aotc_usable_cores(void);
int64_t aotc_nanoseconds(void);

/* Loads a library for good. On failure, `why` says why. */
void *aotc_library_open(const char *path, const char **why);
void *aotc_library_symbol(void *library, const char *name);

/* Starts a message on why HIP found no card. */
aotc_status aotc_explain_no_amd_card(void);

#if defined(__aarch64__)
/* AT_HWCAP and AT_HWCAP2, as Linux numbers their bits. */
enum { AOTC_HWCAP_FP16 = 1 << 10, AOTC_HWCAP_DOTPROD = 1 << 20 };
enum { AOTC_HWCAP2_I8MM = 1 << 13, AOTC_HWCAP2_BF16 = 1 << 14 };
void aotc_arm_capabilities(uint32_t *first, uint32_t *second);
#elif defined(__APPLE__)
/* The bits of XCR0 that the system sets when a thread needs them. */
uint32_t aotc_registers_on_demand(void);
#endif

#endif
