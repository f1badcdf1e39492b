#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "message.h"
#include "system.h"

enum { HUGE_PAGE = 2 << 20 };

/* Memory */

static void advise_whole_pages(const void *memory, size_t bytes, int advice) {
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    uintptr_t begin = ((uintptr_t)memory + page - 1) & -page, end = ((uintptr_t)memory + bytes) & -page;
    if (begin < end) madvise((void *)begin, end - begin, advice);
}

void aotc_prefer_huge_pages(const void *memory, size_t bytes) {
    if (bytes >= HUGE_PAGE) advise_whole_pages(memory, bytes, MADV_HUGEPAGE);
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

static void find_own_folder(void) {
    Dl_info own, program;
    bool shared = dladdr(own_folder, &own) && dladdr((void *)getauxval(AT_PHDR), &program) &&
                  own.dli_fbase != program.dli_fbase;
    if (realpath(shared ? own.dli_fname : "/proc/self/exe", own_folder))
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
void aotc_wake(aotc_monitor *monitor) { pthread_cond_signal(&monitor->condition); }

static aotc_monitor global_lock = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
static unsigned fork_count;

aotc_monitor *aotc_global_lock(void) { return &global_lock; }
unsigned aotc_fork_count(void) { return fork_count; }

static void after_fork(void) {
    fork_count++;
    aotc_monitor_init(&global_lock);
}

/* What pthread_atfork and crtbegin.o do between them. Our linker adds no crtbegin.o, so with pthread_atfork
   the handler would outlive an unloaded library, and crash the next fork. */
int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void), void *owner);
void __cxa_finalize(void *owner);

__attribute__((constructor(101))) static void on_load(void) {
    find_own_folder(); /* now, since the name that we were loaded by may be relative */
    __register_atfork(NULL, NULL, after_fork, &fork_count);
}

__attribute__((destructor(101))) static void on_unload(void) { __cxa_finalize(&fork_count); }

/* Threads */

aotc_status aotc_thread_start(aotc_thread *thread, void *(*function)(void *), void *argument) {
    /* The application's signals belong on its own threads. */
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV), sigdelset(&all, SIGBUS), sigdelset(&all, SIGPROF);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int error = pthread_create(thread, NULL, function, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!error) return AOTC_OK;
    return aotc_fail(AOTC_SYSTEM_ERROR, "a thread could not be started: %s\n  Ask for fewer threads.",
                     strerror(error));
}

void aotc_thread_join(aotc_thread thread) { pthread_join(thread, NULL); }
void aotc_yield(void) { sched_yield(); }

int64_t aotc_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* Reads up to two numbers from the start of a file, and returns how many there were. */
static int read_numbers(const char *folder, const char *name, long *first, long *second) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    int count = fscanf(file, "%ld %ld", first, second);
    fclose(file);
    return count;
}

/* The tightest CPU quota of a control group and of those above it, in cores, if that is below `cores`. */
static long within_quota(long cores, const char *mount, const char *group) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s", mount, group);
    for (;;) {
        long quota, period, unused;
        bool limited = read_numbers(folder, "cpu.max", &quota, &period) == 2 ||
                       (read_numbers(folder, "cpu.cfs_quota_us", &quota, &unused) == 1 &&
                        read_numbers(folder, "cpu.cfs_period_us", &period, &unused) == 1);
        /* Rounded down: a throttled thread holds up all the others. */
        if (limited && quota > 0 && period > 0 && quota / period < cores) cores = quota / period;
        char *last = strrchr(folder + strlen(mount), '/');
        if (!last) return cores;
        *last = '\0';
    }
}

static long within_container(long cores) {
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (!groups) return cores;
    char line[PATH_MAX]; /* NUMBER:CONTROLLERS:PATH, with no controllers in version 2 */
    while (fgets(line, sizeof line, groups)) {
        line[strcspn(line, "\n")] = '\0';
        char *controllers = strchr(line, ':'), *group = controllers ? strchr(controllers + 1, ':') : NULL;
        if (!group) continue;
        if (group == controllers + 1)
            cores = within_quota(cores, "/sys/fs/cgroup", group + 1);
        else if (strstr(controllers, "cpu:") || strstr(controllers, "cpu,"))
            cores = within_quota(cores, "/sys/fs/cgroup/cpu", group + 1);
    }
    fclose(groups);
    return cores;
}

int32_t aotc_usable_cores(void) {
    cpu_set_t allowed, cores;
    long count = sysconf(_SC_NPROCESSORS_ONLN);
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
        CPU_ZERO(&cores);
        for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
            if (!CPU_ISSET(cpu, &allowed)) continue;
            /* Hyperthreads share the units that kernels saturate, so each counts as its first sibling. */
            char folder[64];
            long first = cpu, unused;
            snprintf(folder, sizeof folder, "/sys/devices/system/cpu/cpu%d/topology", cpu);
            read_numbers(folder, "thread_siblings_list", &first, &unused);
            CPU_SET(first, &cores);
        }
        count = CPU_COUNT(&cores);
    }
    count = within_container(count);
    return count > 1 ? (int32_t)count : 1;
}

#if defined(__aarch64__)
void aotc_arm_capabilities(uint32_t *first, uint32_t *second) {
    *first = (uint32_t)getauxval(AT_HWCAP);
    *second = (uint32_t)getauxval(26); /* AT_HWCAP2, which glibc 2.17 does not name */
}
#endif

/* Drivers */

void *aotc_library_open(const char *path, const char **why) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) *why = dlerror();
    return library;
}

void *aotc_library_symbol(void *library, const char *name) { return dlsym(library, name); }

const char *const aotc_hip_names[] = {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", NULL};

const char aotc_hip_advice[] =
    "Install it (libamdhip64-5 on Debian and Ubuntu, hip-runtime-amd on Arch, or ROCm),\n"
    "  or set AOTC_HIP_LIBRARY to its path.";

aotc_status aotc_explain_no_amd_card(void) {
    /* HIP gives one code for all of these. */
    int driver = open("/dev/kfd", O_RDWR | O_CLOEXEC), error = driver < 0 ? errno : 0;
    if (driver >= 0) close(driver);
    if (error == EACCES || error == EPERM)
        return aotc_fail(AOTC_UNAVAILABLE,
                         "no permission to use the AMD GPU: this user cannot open /dev/kfd\n"
                         "  Join the render group (sudo usermod -aG render,video $USER), and log in again.");
    return aotc_fail(AOTC_UNAVAILABLE, "no AMD GPU was found%s",
                     error ? ": there is no /dev/kfd\n"
                             "  Check that the amdgpu driver is loaded. A container needs --device /dev/kfd "
                             "--device /dev/dri."
                           : ", though the amdgpu driver is loaded\n"
                             "  Check HIP_VISIBLE_DEVICES, and that this user can open /dev/dri/renderD*.");
}
