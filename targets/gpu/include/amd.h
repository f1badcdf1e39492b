/* All that kernels know of AMD's generations, but for their matrix units. */
#pragma once

#include "scalar.h"

#define KERNEL(threads) \
    __attribute__((amdgpu_kernel, visibility("default"), amdgpu_flat_work_group_size(threads, threads))) void

SCALAR int32_t thread_number(void) { return __builtin_amdgcn_workitem_id_x(); }
SCALAR int32_t group_number(void) { return __builtin_amdgcn_workgroup_id_x(); }

/* Orders LDS alone, so that loads from memory stay in flight across it. */
SCALAR void barrier(void) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup", "local");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup", "local");
}

/* The compiler moves nothing across this, which bounds how many registers it fills ahead of their use. */
SCALAR void keep_order(void) { __builtin_amdgcn_sched_barrier(0); }

/* Nor does it put off computing this value, and keep all that goes into it instead. */
SCALAR float settled(float x) {
    __asm__ volatile("" : "+v"(x));
    return x;
}

/* What the lane whose number differs in one bit holds. `bit` must fold to a constant. */
SCALAR uint32_t word_of_partner(uint32_t word, int bit) {
    enum { SWAP_ONES = 0xb1, SWAP_TWOS = 0x4e, ROW_XMASK = 0x160, ALL = 0xf };
    switch (bit) {
    case 1: return __builtin_amdgcn_update_dpp(0u, word, SWAP_ONES, ALL, ALL, 1);
    case 2: return __builtin_amdgcn_update_dpp(0u, word, SWAP_TWOS, ALL, ALL, 1);
#ifdef __GFX9__
    case 4: return __builtin_amdgcn_ds_swizzle(word, 4 << 10 | 31);
    case 8: return __builtin_amdgcn_ds_swizzle(word, 8 << 10 | 31);
    case 16: return __builtin_amdgcn_ds_swizzle(word, 16 << 10 | 31);
    default: return __builtin_amdgcn_ds_bpermute((thread_number() % 64 ^ 32) * 4, word);
#else
    case 4: return __builtin_amdgcn_update_dpp(0u, word, ROW_XMASK | 4, ALL, ALL, 1);
    case 8: return __builtin_amdgcn_update_dpp(0u, word, ROW_XMASK | 8, ALL, ALL, 1);
    default: return __builtin_amdgcn_permlanex16(word, word, 0x76543210, 0xfedcba98, 0, 1);
#endif
    }
}

/* `sum` plus the products of the elements that two words hold. */
#if !defined(__gfx900__) && !defined(__gfx1010__)
#define HAS_FLOAT_DOT
#define HAS_INTEGER_DOTS
SCALAR float dot_f16(uint32_t a, uint32_t b, float sum) {
    typedef _Float16 pair __attribute__((ext_vector_type(2)));
    return __builtin_amdgcn_fdot2(__builtin_bit_cast(pair, a), __builtin_bit_cast(pair, b), sum, 0);
}
SCALAR uint32_t dot_u8(uint32_t a, uint32_t b, uint32_t sum) { return __builtin_amdgcn_udot4(a, b, sum, 0); }
SCALAR uint32_t dot_i8(uint32_t a, uint32_t b, uint32_t sum) {
#if defined(__GFX9__) || defined(__GFX10__)
    return __builtin_amdgcn_sdot4(a, b, sum, 0);
#else
    return __builtin_amdgcn_sudot4(1, a, 1, b, sum, 0);
#endif
}
#endif

SCALAR float approximate_exp2(float x) { return __builtin_amdgcn_exp2f(x); }
