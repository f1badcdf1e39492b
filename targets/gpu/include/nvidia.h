/* All that kernels know of NVIDIA's cards, but for their matrix units. amd.h says what each function does. */
#pragma once

#include "scalar.h"

/* C has no way to bound a kernel's threads here, so nvidia.py adds `.maxntid` to the PTX. */
#define KERNEL(threads) __attribute__((nvptx_kernel, visibility("default"))) void

SCALAR int32_t thread_number(void) { return __nvvm_read_ptx_sreg_tid_x(); }
SCALAR int32_t group_number(void) { return __nvvm_read_ptx_sreg_ctaid_x(); }

SCALAR void barrier(void) { __nvvm_bar_sync(0); }

/* The driver's compiler schedules the instructions anew. */
SCALAR void keep_order(void) {}
SCALAR float settled(float x) { return x; }

SCALAR uint32_t word_of_partner(uint32_t word, int bit) { return __nvvm_shfl_sync_bfly_i32(~0u, word, bit, 31); }

#define HAS_INTEGER_DOTS
SCALAR uint32_t dot_u8(uint32_t a, uint32_t b, uint32_t sum) {
    __asm__("dp4a.u32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
}
SCALAR uint32_t dot_i8(uint32_t a, uint32_t b, uint32_t sum) {
    __asm__("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
}

SCALAR float approximate_exp2(float x) { return __nvvm_ex2_approx_ftz_f(x); }
