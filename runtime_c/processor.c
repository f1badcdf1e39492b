#include "processor.h"

#include "message.h"
#include "system.h"

#if defined(__x86_64__)
#include <cpuid.h>

/* Returns the registers that the system saves, as XCR0 has them. */
static uint32_t read_features(uint32_t *words) {
    unsigned a, b, c, d, state = 0;
    if (__get_cpuid(1, &a, &b, &c, &d)) words[AOTC_CPUID_1_ECX] = c;
    if (__get_cpuid(0x80000001, &a, &b, &c, &d)) words[AOTC_CPUID_EXTENDED_ECX] = c;
    if (__get_cpuid_count(7, 0, &a, &b, &c, &d)) {
        words[AOTC_CPUID_7_EBX] = b, words[AOTC_CPUID_7_ECX] = c;
        if (a >= 1 && __get_cpuid_count(7, 1, &a, &b, &c, &d)) words[AOTC_CPUID_7_1_EAX] = a;
    }
    if (words[AOTC_CPUID_1_ECX] & bit_OSXSAVE) __asm__ volatile("xgetbv" : "=a"(state), "=d"(d) : "c"(0));
#ifdef __APPLE__
    state |= aotc_registers_on_demand();
#endif
    return state;
}

uint64_t aotc_enter_float_mode(void) {
    uint64_t before = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(0x1f80);
    return before;
}

void aotc_leave_float_mode(uint64_t before) { __builtin_ia32_ldmxcsr((unsigned)before); }
void aotc_pause(void) { __builtin_ia32_pause(); }

#elif defined(__aarch64__)

static uint32_t read_features(uint32_t *words) {
    aotc_arm_capabilities(&words[AOTC_HWCAP], &words[AOTC_HWCAP2]);
    return 0;
}

/* The control register in the high half, and the flags in the low one. */
uint64_t aotc_enter_float_mode(void) {
    uint64_t control, flags;
    __asm__ volatile("mrs %0, fpcr\n mrs %1, fpsr\n msr fpcr, xzr" : "=r"(control), "=r"(flags));
    return control << 32 | (uint32_t)flags;
}

void aotc_leave_float_mode(uint64_t before) {
    __asm__ volatile("msr fpcr, %0\n msr fpsr, %1" : : "r"(before >> 32), "r"(before & UINT32_MAX));
}

void aotc_pause(void) { __asm__ volatile("isb"); } /* "yield" does nothing on most cores */

#endif

aotc_status aotc_check_features(const aotc_program *program) {
    uint32_t words[AOTC_CPU_WORDS] = {0}, state = read_features(words);
    aotc_status status = AOTC_OK;
    for (int32_t i = 0; i < program->feature_count; i++) {
        const aotc_feature *feature = &program->features[i];
        if (words[feature->word] >> feature->bit & 1 && !(feature->state & ~state)) continue;
        if (status)
            aotc_append(", %s", feature->name);
        else
            status = aotc_fail(AOTC_UNAVAILABLE, "target %s needs instructions that this processor lacks: %s",
                               program->target, feature->name);
    }
    if (status) aotc_append("\n  Build on this machine, or add a --target for an older processor.");
    return status;
}
