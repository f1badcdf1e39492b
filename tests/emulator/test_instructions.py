"""Single instructions that plain C does not reliably reach, against their definitions in NumPy."""

import numpy as np
import pytest

from tests.emulator.hip import Module, launch
from tests.emulator.values import assert_same, samples

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

WAVES = 16
LANE = np.arange(32)
ACTIVE = LANE % 5 != 2


def run(instructions, inputs, condition="1"):
    """What each instruction leaves in %0, which starts as a copy of %3. %1 to %3 are the inputs."""
    body = "".join(
        f'r = c; if ({condition}) __asm__ volatile("{text}" : "+&v"(r) : "v"(a), "v"(b), "v"(c) : "vcc");'
        f"out[{row * WAVES * 32} + i] = r;\n"
        for row, text in enumerate(instructions)
    )
    module = Module(f"""
        KERNEL each(GLOBAL const uint32 *in, GLOBAL uint32 *out) {{
            uint32 i = GROUP * 32 + THREAD, a = in[i], b = in[{WAVES * 32} + i], c = in[{WAVES * 64} + i], r;
            {body}
        }}""")
    out = np.zeros((len(instructions), WAVES, 32), np.uint32)
    launch(module["each"], inputs, out, grid=(WAVES,))
    return out


def parts(x, dtype):
    """A new last axis over the narrower values in each word."""
    return x.view(dtype).reshape(*x.shape, -1).astype(np.float64 if dtype == "f2" else np.int64)


def join(x, dtype):
    return np.ascontiguousarray(x.astype(dtype)).view(np.uint32)[..., 0]


def nibbles(x):
    return (x[..., None] >> np.arange(0, 32, 4) & 15).astype(np.int64)


def select_bytes(a, b, c):
    pool = np.concatenate([parts(b, "u1"), parts(a, "u1")], -1)
    table = np.concatenate(
        [pool, (pool[..., 1::2] >> 7) * 255, 0 * pool[..., :1], 255 + 0 * pool[..., :3]], -1
    )
    return join(np.take_along_axis(table, parts(c & 0x0F0F0F0F, "u1"), -1), "u1")


def test_integer_instructions():
    def dot(dtype):
        return lambda a, b, c: (parts(a, dtype) * parts(b, dtype)).sum(-1) + c.view("i4")

    cases = {
        "v_dot4_i32_i8 %0, %1, %2, %3": dot("i1"),
        "v_dot4c_i32_i8 %0, %1, %2": dot("i1"),
        "v_dot4_u32_u8 %0, %1, %2, %3": dot("u1"),
        "v_dot2_u32_u16 %0, %1, %2, %3": dot("u2"),
        "v_dot2_i32_i16 %0, %1, %2, %3 clamp": lambda *x: np.clip(dot("i2")(*x), -(2**31), 2**31 - 1),
        "v_dot8_u32_u4 %0, %1, %2, %3": lambda a, b, c: (nibbles(a) * nibbles(b)).sum(-1) + c,
        "v_dot8_i32_i4 %0, %1, %2, %3": lambda a, b, c: (
            (((nibbles(a) ^ 8) - 8) * ((nibbles(b) ^ 8) - 8)).sum(-1) + c
        ),
        "v_sad_u8 %0, %1, %2, %3": lambda a, b, c: abs(parts(a, "u1") - parts(b, "u1")).sum(-1) + c,
        "v_lerp_u8 %0, %1, %2, %3": lambda a, b, c: join(
            parts(a, "u1") + parts(b, "u1") + parts(c, "u1") % 2 >> 1, "u1"
        ),
        "v_and_b32 %0, 0x0f0f0f0f, %3\\n v_perm_b32 %0, %1, %2, %0": select_bytes,
        "v_alignbyte_b32 %0, %1, %2, 1": lambda a, b, c: a << 24 | b >> 8,
        "v_bfe_i32 %0, %1, 4, 9": lambda a, b, c: a.view("i4") << 19 >> 23,
        "v_mbcnt_lo_u32_b32 %0, %1, %2": lambda a, b, c: np.bitwise_count(a & (1 << LANE) - 1) + b,
        "v_mad_u32_u16 %0, %1, %2, %3 op_sel:[1,0,0,0]": lambda a, b, c: (a >> 16) * (b & 0xFFFF) + c,
        "v_mad_u16 %0, %1, %2, %3 op_sel:[0,1,0,1]": lambda a, b, c: a * (b >> 16) + c << 16 | c & 0xFFFF,
        "v_pk_sub_u16 %0, %1, %2 op_sel:[1,0] op_sel_hi:[0,0] clamp": lambda a, b, c: join(
            np.maximum(parts(a, "u2")[..., ::-1] - parts(b, "u2")[..., :1], 0), "u2"
        ),
        "v_add_nc_u32_sdwa %0, sext(%1), %2 dst_sel:BYTE_2 dst_unused:UNUSED_PRESERVE src0_sel:BYTE_1 "
        "src1_sel:WORD_1": lambda a, b, c: (parts(a, "i1")[..., 1] + (b >> 16) & 255) << 16 | c & 0xFF00FFFF,
        "v_mov_b32_sdwa %0, %1 dst_sel:BYTE_1 dst_unused:UNUSED_SEXT src0_sel:BYTE_3": lambda a, b, c: (
            parts(a, "i1")[..., 3] << 8
        ),
        "s_mov_b32 vcc_hi, exec_lo\\n v_cmpx_lt_u32 %1, %2\\n v_mov_b32 %0, 7\\n s_mov_b32 exec_lo, vcc_hi": (
            lambda a, b, c: np.where(a < b, 7, c)
        ),
        "v_readlane_b32 vcc_lo, %1, 9\\n v_writelane_b32 %0, vcc_lo, 30": lambda a, b, c: np.where(
            LANE == 30, a[:, 9:10], c
        ),
    }
    inputs = samples("uint32", (3, WAVES, 32))
    for (text, reference), actual in zip(cases.items(), run(cases, inputs), strict=True):
        assert_same(actual, reference(*inputs), text, *inputs)


def test_mixed_precision():
    halves = np.random.default_rng(0).integers(-500, 500, (3, WAVES, 32, 2)) / 8  # every sum is exact
    inputs = join(halves, "f2")
    inputs[2] = halves[2, ..., 0].astype("f4").view("u4")
    (a0, a1), (b0, b1), (c, _) = np.moveaxis(halves, -1, 1)
    cases = {
        "v_dot2_f32_f16 %0, %1, %2, %3 neg_hi:[1,0,0]": a0 * b0 - a1 * b1 + c,
        "v_dot2c_f32_f16 %0, %1, %2": a0 * b0 + a1 * b1 + c,
        "v_fma_mix_f32 %0, |%1|, -%2, %3 op_sel:[1,0,0] op_sel_hi:[1,1,0]": abs(a1) * -b0 + c,
        "v_fma_mix_f32 %0, %1, 2.0, 0.5 op_sel_hi:[1,1,0]": a0 * 2 + 0.5,
        "v_fmamk_f32 %0, %3, 0x41200000, %3": c * 10 + c,
        "v_fmaak_f32 %0, %3, %3, 0x41200000": c * c + 10,
        "v_med3_f32 %0, %3, -4.0, 2.0": np.clip(c, -4, 2),
        "v_fract_f32 %0, %3": c % 1,
        "v_fma_mixlo_f16 %0, %1, %2, %3 op_sel_hi:[1,1,0]\\n v_fma_mixhi_f16 %0, %1, %2, %3 op_sel:[1,1,0] "
        "op_sel_hi:[1,1,0]": join(halves[0] * halves[1] + c[..., None], "f2").view("f4"),
    }
    for (text, expected), actual in zip(cases.items(), run(cases, inputs), strict=True):
        assert_same(actual.view("f4"), expected, text, signed_zeros=False)


def test_transcendentals_flush_denormals():
    def flush(x):
        return np.where(abs(x) < np.finfo("f4").tiny, 0 * x, x)

    cases = {
        "v_exp_f32 %0, %1": np.exp2,
        "v_log_f32 %0, %1": np.log2,
        "v_rcp_f32 %0, %1": np.reciprocal,
        "v_sqrt_f32 %0, %1": np.sqrt,
        "v_rsq_f32 %0, %1": lambda x: 1 / np.sqrt(x),
    }
    inputs = samples("float32", (3, WAVES, 32))
    for (text, function), actual in zip(cases.items(), run(cases, inputs), strict=True):
        expected = flush(function(flush(inputs[0]).astype("f8")).astype("f4"))
        np.testing.assert_allclose(actual.view("f4"), expected, rtol=2e-7, err_msg=text)


def test_angles_are_in_turns():
    inputs = np.random.default_rng(0).uniform(-9, 9, (3, WAVES, 32)).astype("f4")
    results = run(["v_sin_f32 %0, %1", "v_cos_f32 %0, %1"], inputs).view("f4")
    radians = 2 * np.pi * inputs[0].astype("f8")
    np.testing.assert_allclose(results, [np.sin(radians), np.cos(radians)], atol=1e-7)


def test_conversions_saturate():
    inputs = samples("float32", (3, WAVES, 32))
    signed, unsigned = run(["v_cvt_i32_f32 %0, %1", "v_cvt_u32_f32 %0, %1"], inputs)
    wide = np.nan_to_num(inputs[0].astype("f8"))
    assert_same(signed.view("i4"), np.clip(wide, -(2**31), 2**31 - 1), "to int32")
    assert_same(unsigned, np.clip(wide, 0, 2**32 - 1), "to uint32")


@pytest.mark.parametrize("active", [LANE >= 0, ACTIVE], ids=["all", "some"])
def test_moves_between_lanes(active):
    row, column, keep = LANE & 16, LANE % 16, True
    dpp, wait = "v_mov_b32_dpp %0, %1 ", "\\n s_waitcnt lgkmcnt(0)"
    # The lane that each lane reads, and whether it keeps its value, not 0, if that is missing or inactive.
    cases = {
        dpp + "quad_perm:[3,0,0,1]": ((LANE & 28) + np.tile([3, 0, 0, 1], 8), keep),
        dpp + "row_shl:3": (np.where(column < 13, LANE + 3, -1), keep),
        dpp + "row_shr:2 bound_ctrl:1": (np.where(column >= 2, LANE - 2, -1), not keep),
        dpp + "row_ror:5": (row + (column - 5) % 16, keep),
        dpp + "row_mirror": (row + 15 - column, keep),
        dpp + "row_half_mirror": ((LANE & 24) + 7 - LANE % 8, keep),
        dpp + "row_share:6": (row + 6, keep),
        dpp + "row_xmask:9 row_mask:2 bank_mask:5": (
            np.where((row > 0) & (column & 4 == 0), LANE ^ 9, -1),
            keep,
        ),
        dpp + "dpp8:[7,7,1,0,2,5,4,3]": ((LANE & 24) + np.tile([7, 7, 1, 0, 2, 5, 4, 3], 4), not keep),
        "v_permlane16_b32 %0, %1, 0x21, 3": (row + np.tile([1, 2, *[0] * 6, 3, *[0] * 7], 2), keep),
        "s_mov_b32 vcc_lo, 0x76543210\\n v_permlanex16_b32 %0, %1, vcc_lo, 0xfedcba98 op_sel:[0,1]": (
            LANE ^ 16,
            not keep,
        ),
        "ds_swizzle_b32 %0, %1 offset:swizzle(SWAP,4)" + wait: (LANE ^ 4, not keep),
        "ds_swizzle_b32 %0, %1 offset:swizzle(QUAD_PERM,1,1,3,3)" + wait: (LANE | 1, not keep),
        "ds_bpermute_b32 %0, %2, %1 offset:8" + wait: ((LANE + 7) % 32, not keep),
        "ds_permute_b32 %0, %2, %1" + wait: ((LANE - 5) % 32, not keep),
    }
    a, _, c = inputs = samples("uint32", (3, WAVES, 32))
    inputs[1] = 4 * (LANE + 5)
    results = run(cases, inputs, f"{(active << LANE).sum()}u >> THREAD & 1")
    for (text, (source, keeps)), actual in zip(cases.items(), results, strict=True):
        moved = np.where((source >= 0) & active[source], a[:, source], c * keeps)
        assert_same(actual, np.where(active, moved, c), text)
