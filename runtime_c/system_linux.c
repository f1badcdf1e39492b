/* What Linux adds to system_posix.c. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "message.h"
#include "system_posix.h"

/* Loading */

static const char *own_file(void) {
    Dl_info own, program;
    bool shared = dladdr((void *)own_file, &own) && dladdr((void *)getauxval(AT_PHDR), &program) &&
                  own.dli_fbase != program.dli_fbase;
    return shared ? own.dli_fname : "/proc/self/exe";
}

/* What pthread_atfork and crtbegin.o do between them. Our linker adds no crtbegin.o, so with pthread_atfork
   the handler would outlive an unloaded library, and crash the next fork. */
int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void), void *owner);
void __cxa_finalize(void *owner);
static char fork_handlers_owner;

__attribute__((constructor(101))) static void on_load(void) {
    aotc_posix_loaded(own_file());
    __register_atfork(NULL, NULL, aotc_posix_forked, &fork_handlers_owner);
}

__attribute__((destructor(101))) static void on_unload(void) {
    __cxa_finalize(&fork_handlers_owner);
    aotc_posix_unloading();
}

/* Processors */

/* In a virtual machine, Linux takes idle cores for busy ones, and so puts the sleeper on the caller's core, where
   it waits for milliseconds. So for a moment the sleeper may use any of its cores but that one. */
void aotc_wake(aotc_monitor *monitor, aotc_thread *sleeper) {
    cpu_set_t allowed, others;
    bool is_steered = sleeper && !pthread_getaffinity_np(sleeper->handle, sizeof allowed, &allowed);
    if (is_steered) {
        others = allowed;
        CPU_CLR(sched_getcpu(), &others);
        is_steered = !pthread_setaffinity_np(sleeper->handle, sizeof others, &others);
    }
    pthread_cond_signal(&monitor->condition);
    if (is_steered) pthread_setaffinity_np(sleeper->handle, sizeof allowed, &allowed);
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
