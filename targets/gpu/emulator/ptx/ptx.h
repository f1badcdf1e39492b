// PTX's types, and the instructions that take more than an expression.
#pragma once

#define INTEGERS(bits, type)               \
    typedef unsigned type b##bits, u##bits; \
    typedef signed type s##bits;
INTEGERS(8, char) INTEGERS(16, short) INTEGERS(32, int) INTEGERS(64, long) INTEGERS(128, __int128)
typedef _Bool pred;
typedef _Float16 f16, f16x2 __attribute__((ext_vector_type(2)));
typedef float f32;
typedef double f64;

#define KERNEL(threads) \
    __attribute__((amdgpu_kernel, visibility("default"), amdgpu_flat_work_group_size(1, threads))) void
#define GLOBAL __attribute__((address_space(1)))
#define SHARED __attribute__((address_space(3)))
#define LOCAL __attribute__((address_space(5)))
#define UNINITIALIZED __attribute__((loader_uninitialized))
#define INLINE static inline __attribute__((always_inline))
#define LANE (__builtin_amdgcn_workitem_id_x() % 32)

#define AS(To, From, x) __builtin_bit_cast(To, (From)(x))

// A float that is out of an integer type's range becomes the nearest that is in it, and NaN becomes 0.
#define SATURATED(T, value)                                                                    \
    ({                                                                                         \
        const f64 x = (value);                                                                 \
        const T most = (T)-1 < 0 ? (T)(~0ul >> (65 - 8 * sizeof(T))) : (T)-1, least = (T)~most; \
        x != x ? 0 : x >= (f64)most ? most : x <= (f64)least ? least : (T)x;                   \
    })

// From sm_70 on, a barrier or an exchange that part of a warp misses hangs, or gives anything.
INLINE void check_whole_warp(void) {
    if (__builtin_amdgcn_read_exec_lo() != ~0u) __builtin_trap();
}

INLINE void barrier(void) {
    check_whole_warp();
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

INLINE b32 pull(b32 word, b32 lane) { return __builtin_amdgcn_ds_bpermute(4 * lane, word); }

INLINE b32 from_lane(b32 word, b32 lane) {
    check_whole_warp();
    return pull(word, lane);
}

INLINE b32 permute_bytes(b32 low, b32 high, b32 selectors) {
    b32 result = 0;
#pragma unroll
    for (int i = 0; i < 4; i++, selectors >>= 4) {
        const s8 byte = ((b64)high << 32 | low) >> 8 * (selectors & 7);
        result |= (b32)(b8)(selectors & 8 ? byte >> 7 : byte) << 8 * i;
    }
    return result;
}

// Lane 4g + t has depths 2t and 2t + 1: of rows g and g + 8 in `top` and `bottom`, and of column g in `b`.
// Its sums are those of the same two rows, with columns 2t and 2t + 1.
INLINE void mma_m16n8k8(f32 sums[4], b32 top, b32 bottom, b32 b) {
    check_whole_warp();
#pragma unroll
    for (int t = 0; t < 4; t++) {
        const b32 rows[] = {pull(top, LANE / 4 * 4 + t), pull(bottom, LANE / 4 * 4 + t)};
        const b32 columns[] = {pull(b, LANE % 4 * 8 + t), pull(b, LANE % 4 * 8 + 4 + t)};
#pragma unroll
        for (int i = 0; i < 4; i++)
            sums[i] = __builtin_amdgcn_fdot2(AS(f16x2, b32, rows[i / 2]), AS(f16x2, b32, columns[i % 2]),
                                             sums[i], 0);
    }
}
