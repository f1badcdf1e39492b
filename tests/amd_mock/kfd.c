/* Preloaded into a process, this answers what ROCm asks of /dev/kfd, libdrm and sysfs.

   MOCK_KFD_TOPOLOGY  the folder that stands for the driver's sysfs topology
   MOCK_KFD_CARDS     how many cards that has
   MOCK_KFD_LOG       if set, each new queue and each dispatch is printed
   MOCK_KFD_ERRNO     if set, opening /dev/kfd fails with this error number */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <linux/kfd_ioctl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { GPU_ID = 4242, MOST_FILES = 1024, MOST_QUEUES = 256, WORKING_DIRECTORY = -100 };

/* Files */

static int kfd = -2; /* not -1, which anonymous mappings pass */
static bool is_device[MOST_FILES];

static int mark_as_device(int file) {
    is_device[file] = true;
    return file;
}

static int open_device(void) { return mark_as_device(syscall(SYS_memfd_create, "mock", 0)); }

static const char *redirect(const char *path, char buffer[static PATH_MAX]) {
    static const char topology[] = "/sys/devices/virtual/kfd/kfd/topology";
    if (strncmp(path, topology, strlen(topology))) return path;
    snprintf(buffer, PATH_MAX, "%s%s", getenv("MOCK_KFD_TOPOLOGY"), path + strlen(topology));
    return buffer;
}

FILE *fopen(const char *path, const char *mode) {
    FILE *(*real)(const char *, const char *) = dlsym(RTLD_NEXT, "fopen");
    return real(redirect(path, (char[PATH_MAX]){0}), mode);
}

DIR *opendir(const char *path) {
    DIR *(*real)(const char *) = dlsym(RTLD_NEXT, "opendir");
    return real(redirect(path, (char[PATH_MAX]){0}));
}

int open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    if (!strcmp(path, "/dev/kfd")) {
        if (!getenv("MOCK_KFD_ERRNO")) return kfd = open_device();
        errno = atoi(getenv("MOCK_KFD_ERRNO"));
        return -1;
    }
    if (!strncmp(path, "/dev/dri/renderD", 16)) return open_device();
    return syscall(SYS_openat, WORKING_DIRECTORY, path, flags, mode);
}

int close(int file) {
    if (file >= 0 && file < MOST_FILES) is_device[file] = false;
    if (file == kfd) kfd = -2;
    return syscall(SYS_close, file);
}

/* The card's memory is ordinary memory. */
void *mmap(void *address, size_t bytes, int protection, int flags, int file, off_t offset) {
    if (file >= 0 && file < MOST_FILES && is_device[file]) {
        file = -1, offset = 0, protection = PROT_READ | PROT_WRITE;
        flags = (flags & MAP_FIXED) | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    }
    return (void *)syscall(SYS_mmap, address, bytes, protection, flags, file, offset);
}

/* libdrm and libnuma. A device's handle is its file. */

int drmOpenRender(int minor) { return open_device(); }
int drmClose(int file) { return close(file); }

int amdgpu_device_initialize(int file, uint32_t *major, uint32_t *minor, void **handle) {
    *handle = (void *)(intptr_t)mark_as_device(dup(file));
    return 0;
}

int amdgpu_device_deinitialize(void *handle) { return close((intptr_t)handle); }
int amdgpu_device_get_fd(void *handle) { return (intptr_t)handle; }
const char *amdgpu_get_marketing_name(void *handle) { return "Mock RX 6700 XT"; }

int amdgpu_query_gpu_info(void *handle, uint32_t *words) {
    enum { EXTERNAL_REVISION = 2, FAMILY = 3, COUNTER_FREQUENCY = 17 };
    memset(words, 0, 64);
    words[EXTERNAL_REVISION] = 0x32, words[FAMILY] = 143, words[COUNTER_FREQUENCY] = 100000;
    return 0;
}

long mbind(void) { return 0; }

/* Queues. A thread for each retires its packets without executing them. */

enum { PACKET_INVALID = 1, PACKET_DISPATCH = 2 };

typedef struct {
    int64_t kind;
    _Atomic int64_t value;
} Signal;

typedef struct {
    _Atomic uint16_t header;
    uint16_t setup, workgroup[3], reserved;
    uint32_t grid[3], private_bytes, lds_bytes;
    uint64_t kernel;
    const uint64_t *arguments;
    uint64_t reserved_too;
    Signal *completion;
} Packet;

typedef struct {
    Packet *ring;
    uint64_t size;
    _Atomic uint64_t *read, *write;
    atomic_bool stop;
    pthread_t thread;
} Queue;

static Queue queues[MOST_QUEUES];
static int queue_count;

static void log_dispatch(const Packet *packet) {
    flockfile(stderr);
    fprintf(stderr, "dispatch workgroup=%u grid=%u arguments=", packet->workgroup[0], packet->grid[0]);
    for (int i = 0; i < 8; i++) fprintf(stderr, " %llx", (unsigned long long)packet->arguments[i]);
    fputc('\n', stderr);
    funlockfile(stderr);
}

static void *retire_packets(void *argument) {
    Queue *queue = argument;
    while (!queue->stop) {
        Packet *packet = &queue->ring[*queue->read % queue->size];
        int type = packet->header & 0xff;
        if (*queue->read >= *queue->write || type == PACKET_INVALID) {
            usleep(200);
            continue;
        }
        if (type == PACKET_DISPATCH && getenv("MOCK_KFD_LOG")) log_dispatch(packet);
        Signal *completion = packet->completion;
        packet->header = PACKET_INVALID;
        ++*queue->read;
        if (completion) completion->value--;
    }
    return NULL;
}

static void create_queue(struct kfd_ioctl_create_queue_args *args) {
    Queue *queue = &queues[queue_count];
    if (getenv("MOCK_KFD_LOG")) fprintf(stderr, "queue card=%u\n", args->gpu_id - GPU_ID);
    args->queue_id = queue_count;
    args->doorbell_offset = 8 * queue_count++;
    *queue = (Queue){(void *)args->ring_base_address, args->ring_size / sizeof(Packet),
                     (void *)args->read_pointer_address, (void *)args->write_pointer_address};
    pthread_create(&queue->thread, NULL, retire_packets, queue);
}

static void destroy_queue(struct kfd_ioctl_destroy_queue_args *args) {
    queues[args->queue_id].stop = true;
    pthread_join(queues[args->queue_id].thread, NULL);
}

/* The driver's other requests. Any that is not here succeeds, and does nothing. */

static void get_version(struct kfd_ioctl_get_version_args *args) {
    args->major_version = 1, args->minor_version = 11;
}

static void get_apertures(struct kfd_ioctl_get_process_apertures_new_args *args) {
    struct kfd_process_device_apertures *apertures = (void *)args->kfd_process_device_apertures_ptr;
    args->num_of_nodes = atoi(getenv("MOCK_KFD_CARDS"));
    for (uint32_t card = 0; apertures && card < args->num_of_nodes; card++)
        apertures[card] = (struct kfd_process_device_apertures){
            .lds_base = 1ull << 48,     .lds_limit = (1ull << 48) + UINT32_MAX,
            .scratch_base = 2ull << 48, .scratch_limit = (2ull << 48) + UINT32_MAX,
            .gpuvm_base = 0x10000,      .gpuvm_limit = 0x7fffffffffff,
            .gpu_id = GPU_ID + card,
        };
}

static void allocate(struct kfd_ioctl_alloc_memory_of_gpu_args *args) {
    static _Atomic uint64_t count;
    uint64_t number = ++count;
    args->handle = (uint64_t)args->gpu_id << 32 | number;
    args->mmap_offset = number << 12;
}

static void map_memory(struct kfd_ioctl_map_memory_to_gpu_args *args) { args->n_success = args->n_devices; }

static void create_event(struct kfd_ioctl_create_event_args *args) {
    static atomic_int count;
    args->event_id = args->event_trigger_data = args->event_slot_index = ++count % KFD_SIGNAL_EVENT_LIMIT;
}

static void wait_events(struct kfd_ioctl_wait_events_args *args) {
    usleep(500);
    args->wait_result = KFD_IOC_WAIT_RESULT_COMPLETE;
}

static void get_clocks(struct kfd_ioctl_get_clock_counters_args *args) {
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    args->system_clock_freq = 1000000000;
    args->cpu_clock_counter = args->system_clock_counter = now.tv_sec * args->system_clock_freq + now.tv_nsec;
    args->gpu_clock_counter = args->cpu_clock_counter / 10;
}

static void get_tile_config(struct kfd_ioctl_get_tile_config_args *args) {
    args->gb_addr_config = 0x444;
    args->num_tile_configs = args->num_macro_tile_configs = 0;
}

static void set_xnack(struct kfd_ioctl_set_xnack_mode_args *args) { args->xnack_enabled = 0; }
static void get_free(struct kfd_ioctl_get_available_memory_args *args) { args->available = 12ull << 30; }

int ioctl(int file, unsigned long request, ...) {
    va_list rest;
    va_start(rest, request);
    void *args = va_arg(rest, void *);
    va_end(rest);
    if (file != kfd) return syscall(SYS_ioctl, file, request, args);
    switch (_IOC_NR(request)) {
    case _IOC_NR(AMDKFD_IOC_GET_VERSION): get_version(args); break;
    case _IOC_NR(AMDKFD_IOC_GET_PROCESS_APERTURES_NEW): get_apertures(args); break;
    case _IOC_NR(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU): allocate(args); break;
    case _IOC_NR(AMDKFD_IOC_MAP_MEMORY_TO_GPU): map_memory(args); break;
    case _IOC_NR(AMDKFD_IOC_CREATE_EVENT): create_event(args); break;
    case _IOC_NR(AMDKFD_IOC_WAIT_EVENTS): wait_events(args); break;
    case _IOC_NR(AMDKFD_IOC_GET_CLOCK_COUNTERS): get_clocks(args); break;
    case _IOC_NR(AMDKFD_IOC_GET_TILE_CONFIG): get_tile_config(args); break;
    case _IOC_NR(AMDKFD_IOC_SET_XNACK_MODE): set_xnack(args); break;
    case _IOC_NR(AMDKFD_IOC_AVAILABLE_MEMORY): get_free(args); break;
    case _IOC_NR(AMDKFD_IOC_CREATE_QUEUE): create_queue(args); break;
    case _IOC_NR(AMDKFD_IOC_DESTROY_QUEUE): destroy_queue(args); break;
    }
    return 0;
}
