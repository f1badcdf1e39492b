/* What Linux and macOS share. */
#include "system_posix.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "message.h"

enum { HUGE_PAGE = 2 << 20 };

/* Memory */

static void advise_whole_pages(const void *memory, size_t bytes, int advice) {
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    uintptr_t begin = ((uintptr_t)memory + page - 1) & -page, end = ((uintptr_t)memory + bytes) & -page;
    if (begin < end) madvise((void *)begin, end - begin, advice);
}

void aotc_prefer_huge_pages(const void *memory, size_t bytes) {
#ifdef MADV_HUGEPAGE
    if (bytes >= HUGE_PAGE) advise_whole_pages(memory, bytes, MADV_HUGEPAGE);
#else
    (void)memory, (void)bytes;
#endif
}

void aotc_discard(void *memory, size_t bytes) { advise_whole_pages(memory, bytes, MADV_DONTNEED); }

void *aotc_allocate(uint64_t bytes) {
    if (bytes > PTRDIFF_MAX) return NULL;
    /* From half a huge page on, the TLB misses saved are worth the rest of it. */
    size_t unit = bytes >= HUGE_PAGE / 2 ? HUGE_PAGE : 256;
    size_t size = unit == HUGE_PAGE ? (bytes + unit - 1) & -unit : bytes ? bytes : 1;
    void *memory;
    if (posix_memalign(&memory, unit, size)) return NULL;
    aotc_prefer_huge_pages(memory, size);
    return memory;
}

void aotc_free(void *memory) { free(memory); }

/* Files */

const char *aotc_map_file(const char *path, const unsigned char **data, size_t *bytes) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return strerror(errno);
    off_t size = lseek(file, 0, SEEK_END);
    void *mapped = size > 0 ? mmap(NULL, (size_t)size, PROT_READ, MAP_SHARED, file, 0) : MAP_FAILED;
    const char *why = mapped != MAP_FAILED ? NULL : size ? strerror(errno) : "it is empty";
    close(file);
    if (!why) *data = mapped, *bytes = (size_t)size;
    return why;
}

void aotc_unmap_file(const unsigned char *data, size_t bytes) { munmap((void *)data, bytes); }

static char own_folder[PATH_MAX];

const char *aotc_own_folder(void) { return own_folder[0] ? own_folder : "."; }

/* Resolved at once, since the name that we were loaded by may be relative. */
void aotc_posix_loaded(const char *file) {
    if (file && realpath(file, own_folder))
        *strrchr(own_folder, '/') = '\0';
    else
        own_folder[0] = '\0';
}

/* Locks and forks */

void aotc_monitor_init(aotc_monitor *monitor) {
    *monitor = (aotc_monitor){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
}

void aotc_monitor_destroy(aotc_monitor *monitor) {
    pthread_cond_destroy(&monitor->condition);
    pthread_mutex_destroy(&monitor->mutex);
}

void aotc_lock(aotc_monitor *monitor) { pthread_mutex_lock(&monitor->mutex); }
void aotc_unlock(aotc_monitor *monitor) { pthread_mutex_unlock(&monitor->mutex); }
void aotc_sleep(aotc_monitor *monitor) { pthread_cond_wait(&monitor->condition, &monitor->mutex); }

static aotc_monitor global_lock = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
static unsigned fork_count;

aotc_monitor *aotc_global_lock(void) { return &global_lock; }
unsigned aotc_fork_count(void) { return fork_count; }

void aotc_posix_forked(void) {
    fork_count++;
    aotc_monitor_init(&global_lock);
}

/* Messages. They are not _Thread_local: in a loaded library, that aborts where there is no memory, and on macOS
   it keeps the library from being unloaded. */

static pthread_once_t message_key_once = PTHREAD_ONCE_INIT;
static pthread_key_t message_key;
static atomic_bool has_message_key;

static void make_message_key(void) { has_message_key = !pthread_key_create(&message_key, free); }

char *aotc_message_buffer(bool make) {
    if (make) pthread_once(&message_key_once, make_message_key);
    if (!has_message_key) return NULL;
    char *buffer = pthread_getspecific(message_key);
    if (buffer || !make) return buffer;
    buffer = calloc(1, AOTC_MESSAGE_BYTES);
    if (!pthread_setspecific(message_key, buffer)) return buffer;
    free(buffer);
    return NULL;
}

void aotc_posix_unloading(void) {
    char *own = aotc_message_buffer(false);
    if (atomic_exchange(&has_message_key, false)) pthread_key_delete(message_key);
    free(own);
}

/* Threads */

static void *run_thread(void *thread) {
    ((aotc_thread *)thread)->function(((aotc_thread *)thread)->argument);
    return NULL;
}

aotc_status aotc_thread_start(aotc_thread *thread) {
    /* The application's signals belong on its own threads. */
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV), sigdelset(&all, SIGBUS), sigdelset(&all, SIGPROF);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int error = pthread_create(&thread->handle, NULL, run_thread, thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error ? aotc_no_thread(strerror(error)) : AOTC_OK;
}

void aotc_thread_join(aotc_thread *thread) { pthread_join(thread->handle, NULL); }
void aotc_yield(void) { sched_yield(); }

int64_t aotc_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* Drivers */

void *aotc_library_open(const char *path, const char **why) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) *why = dlerror();
    return library;
}

void *aotc_library_symbol(void *library, const char *name) { return dlsym(library, name); }
