/* What macOS adds to system_posix.c. */
#include <dlfcn.h>
#include <sys/sysctl.h>

#include "message.h"
#include "system_posix.h"

__attribute__((constructor)) static void on_load(void) {
    Dl_info own = {0};
    dladdr((void *)on_load, &own);
    aotc_posix_loaded(own.dli_fname);
    pthread_atfork(NULL, NULL, aotc_posix_forked);
    /* macOS has no way to take a fork handler back, so the library stays loaded. */
    if (own.dli_fname) dlopen(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

void aotc_wake(aotc_monitor *monitor, aotc_thread *sleeper) {
    (void)sleeper;
    pthread_cond_signal(&monitor->condition);
}

static int32_t system_number(const char *name) {
    int32_t value = 0;
    size_t bytes = sizeof value;
    return sysctlbyname(name, &value, &bytes, NULL, 0) ? 0 : value;
}

int32_t aotc_usable_cores(void) {
    int32_t count = system_number("hw.perflevel0.physicalcpu"); /* the fast cores, where there are two kinds */
    if (count < 1) count = system_number("hw.physicalcpu");
    return count > 1 ? count : 1;
}

#if defined(__aarch64__)
void aotc_arm_capabilities(uint32_t *first, uint32_t *second) {
    *first = (system_number("hw.optional.arm.FEAT_FP16") ? AOTC_HWCAP_FP16 : 0) |
             (system_number("hw.optional.arm.FEAT_DotProd") ? AOTC_HWCAP_DOTPROD : 0);
    *second = (system_number("hw.optional.arm.FEAT_I8MM") ? AOTC_HWCAP2_I8MM : 0) |
              (system_number("hw.optional.arm.FEAT_BF16") ? AOTC_HWCAP2_BF16 : 0);
}
#else
/* macOS turns AVX-512's registers on only when a thread first uses them, so XCR0 does not tell. */
uint32_t aotc_registers_on_demand(void) { return system_number("hw.optional.avx512f") ? 0xE0 : 0; }
#endif

aotc_status aotc_explain_no_amd_card(void) { return aotc_fail(AOTC_UNAVAILABLE, "macOS has no HIP driver"); }
