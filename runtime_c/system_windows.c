/* Windows 10 and later. Beyond kernel32, the runtime calls only what every C library for Windows exports under
   one name, so that one archive serves MSVC and MinGW. */
#define WIN32_LEAN_AND_MEAN
#include <malloc.h>
#include <stdlib.h>
#include <windows.h>

#include "message.h"
#include "system.h"

enum { LONGEST_PATH = 4096 };

/* Memory. Large pages take a privilege that applications do not have. */

void *aotc_allocate(uint64_t bytes) {
    return bytes > PTRDIFF_MAX ? NULL : _aligned_malloc(bytes ? bytes : 1, 256);
}

void aotc_free(void *memory) { _aligned_free(memory); }

void aotc_discard(void *memory, size_t bytes) {
    uintptr_t page = 4096, begin = ((uintptr_t)memory + page - 1) & -page;
    uintptr_t end = ((uintptr_t)memory + bytes) & -page;
    if (begin < end) VirtualAlloc((void *)begin, end - begin, MEM_RESET, PAGE_READWRITE);
}

void aotc_prefer_huge_pages(const void *memory, size_t bytes) { (void)memory, (void)bytes; }

/* Text */

char *aotc_message_buffer(bool make) {
    static _Thread_local char message[AOTC_MESSAGE_BYTES];
    (void)make;
    return message;
}

static bool widen(const char *text, wchar_t wide[LONGEST_PATH]) {
    return MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, wide, LONGEST_PATH);
}

static const char *last_system_error(void) {
    static _Thread_local char text[256];
    wchar_t wide[sizeof text / 3];
    DWORD code = GetLastError(), flags = FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS;
    DWORD length = FormatMessageW(flags, NULL, code, 0, wide, sizeof wide / sizeof *wide, NULL);
    while (length && (wide[length - 1] <= ' ' || wide[length - 1] == '.')) wide[--length] = 0;
    if (!length || !WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, sizeof text, NULL, NULL))
        aotc_format(text, sizeof text, "error %u", (unsigned)code);
    return text;
}

/* Files */

static const char *map_open_file(HANDLE file, const unsigned char **data, size_t *bytes) {
    LARGE_INTEGER size;
    if (!GetFileSizeEx(file, &size)) return last_system_error();
    if (!size.QuadPart) return "it is empty";
    HANDLE mapping = CreateFileMappingW(file, NULL, PAGE_READONLY, 0, 0, NULL);
    if (!mapping) return last_system_error();
    const unsigned char *view = MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, 0);
    const char *why = view ? NULL : last_system_error();
    CloseHandle(mapping);
    if (view) *data = view, *bytes = (size_t)size.QuadPart;
    return why;
}

const char *aotc_map_file(const char *path, const unsigned char **data, size_t *bytes) {
    wchar_t wide[LONGEST_PATH];
    if (!widen(path, wide)) return "its name is too long, or not in UTF-8";
    DWORD sharing = FILE_SHARE_READ | FILE_SHARE_DELETE;
    HANDLE file = CreateFileW(wide, GENERIC_READ, sharing, NULL, OPEN_EXISTING, 0, NULL);
    if (file == INVALID_HANDLE_VALUE) return last_system_error();
    const char *why = map_open_file(file, data, bytes);
    CloseHandle(file);
    return why;
}

void aotc_unmap_file(const unsigned char *data, size_t bytes) {
    (void)bytes;
    UnmapViewOfFile(data);
}

static BOOL CALLBACK find_own_folder(INIT_ONCE *once, void *folder, void **unused) {
    (void)once, (void)unused;
    HMODULE module;
    wchar_t wide[LONGEST_PATH];
    DWORD flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
    DWORD length = GetModuleHandleExW(flags, folder, &module) ? GetModuleFileNameW(module, wide, LONGEST_PATH) : 0;
    while (length && wide[--length] != '\\') continue;
    if (length) WideCharToMultiByte(CP_UTF8, 0, wide, (int)length, folder, LONGEST_PATH - 1, NULL, NULL);
    return TRUE;
}

const char *aotc_own_folder(void) {
    static INIT_ONCE once = INIT_ONCE_STATIC_INIT;
    static char folder[LONGEST_PATH];
    InitOnceExecuteOnce(&once, find_own_folder, folder, NULL);
    return folder[0] ? folder : ".";
}

/* Locks. A slim lock and a condition variable are each a pointer, and start as NULL. */

void aotc_monitor_init(aotc_monitor *monitor) { *monitor = (aotc_monitor){0}; }
void aotc_monitor_destroy(aotc_monitor *monitor) { (void)monitor; }
void aotc_lock(aotc_monitor *monitor) { AcquireSRWLockExclusive((SRWLOCK *)&monitor->mutex); }
void aotc_unlock(aotc_monitor *monitor) { ReleaseSRWLockExclusive((SRWLOCK *)&monitor->mutex); }

void aotc_wake(aotc_monitor *monitor, aotc_thread *sleeper) {
    (void)sleeper;
    WakeConditionVariable((CONDITION_VARIABLE *)&monitor->condition);
}

void aotc_sleep(aotc_monitor *monitor) {
    SleepConditionVariableSRW((CONDITION_VARIABLE *)&monitor->condition, (SRWLOCK *)&monitor->mutex, INFINITE, 0);
}

aotc_monitor *aotc_global_lock(void) {
    static aotc_monitor lock;
    return &lock;
}

unsigned aotc_fork_count(void) { return 0; }

/* Threads */

static DWORD WINAPI run_thread(void *thread) {
    ((aotc_thread *)thread)->function(((aotc_thread *)thread)->argument);
    return 0;
}

aotc_status aotc_thread_start(aotc_thread *thread) {
    thread->handle = CreateThread(NULL, 0, run_thread, thread, 0, NULL);
    return thread->handle ? AOTC_OK : aotc_no_thread(last_system_error());
}

void aotc_thread_join(aotc_thread *thread) {
    WaitForSingleObject(thread->handle, INFINITE);
    CloseHandle(thread->handle);
}

void aotc_yield(void) { SwitchToThread(); }

int64_t aotc_nanoseconds(void) {
    LARGE_INTEGER now, rate;
    QueryPerformanceCounter(&now), QueryPerformanceFrequency(&rate);
    const int64_t second = 1000000000;
    return now.QuadPart / rate.QuadPart * second + now.QuadPart % rate.QuadPart * second / rate.QuadPart;
}

/* Processors */

static int32_t within_job(int32_t cores) {
    JOBOBJECT_CPU_RATE_CONTROL_INFORMATION rate; /* CpuRate is in hundredths of a percent of the machine */
    if (!QueryInformationJobObject(NULL, JobObjectCpuRateControlInformation, &rate, sizeof rate, NULL) ||
        !(rate.ControlFlags & JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP))
        return cores;
    int32_t quota = (int32_t)(rate.CpuRate * GetActiveProcessorCount(ALL_PROCESSOR_GROUPS) / 10000);
    return quota < cores ? quota : cores;
}

int32_t aotc_usable_cores(void) {
    SYSTEM_LOGICAL_PROCESSOR_INFORMATION parts[512]; /* of a group of 64 processors, with their caches */
    DWORD bytes = sizeof parts;
    DWORD_PTR allowed, all;
    if (!GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all) || !allowed) allowed = ~(DWORD_PTR)0;
    if (!GetLogicalProcessorInformation(parts, &bytes)) bytes = 0;
    int32_t count = 0;
    for (size_t i = 0; i < bytes / sizeof *parts; i++)
        count += parts[i].Relationship == RelationProcessorCore && parts[i].ProcessorMask & allowed;
    count = within_job(count);
    return count > 1 ? count : 1;
}

#if defined(__aarch64__)
void aotc_arm_capabilities(uint32_t *first, uint32_t *second) {
    /* Every core with dot products has half-precision arithmetic too, which Windows does not report. */
    bool has_dot_products = IsProcessorFeaturePresent(PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE);
    *first = has_dot_products ? AOTC_HWCAP_FP16 | AOTC_HWCAP_DOTPROD : 0, *second = 0;
}
#endif

/* Drivers */

void *aotc_library_open(const char *path, const char **why) {
    wchar_t wide[LONGEST_PATH], whole[LONGEST_PATH];
    *why = "its name is too long, or not in UTF-8";
    if (!widen(path, wide)) return NULL;
    /* A bare name is sought beside the program and in System32, where drivers put theirs: never in the working
       directory, where anyone may have left a file. */
    bool is_bare = !wcspbrk(wide, L"/\\");
    if (!is_bare && GetFullPathNameW(wide, LONGEST_PATH, whole, NULL) - 1 >= LONGEST_PATH - 1) return NULL;
    DWORD search = LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | (is_bare ? 0 : LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR);
    HMODULE library = LoadLibraryExW(is_bare ? wide : whole, NULL, search);
    if (!library) *why = last_system_error();
    return library;
}

void *aotc_library_symbol(void *library, const char *name) { return (void *)GetProcAddress(library, name); }

aotc_status aotc_explain_no_amd_card(void) {
    return aotc_fail(AOTC_UNAVAILABLE, "no AMD GPU was found\n"
                                       "  Update the Radeon driver, and check HIP_VISIBLE_DEVICES.");
}
