"""Whole kernels: launch geometry, every kind of memory, atomics and calls."""

from pathlib import Path

import numpy as np
import pytest

from tests.emulator.hip import Module, launch
from tests.emulator.values import samples


@pytest.mark.parametrize(("m", "n", "k"), [(1, 1, 1), (64, 64, 16), (130, 75, 41)])
def test_tiled_matmul(m, n, k):
    matmul = Module(Path(__file__).with_name("matmul.c").read_text())["matmul"]
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-9, 9, shape).astype("f4") for shape in ((m, k), (k, n)))
    c = np.zeros((m, n), "f4")
    launch(matmul, a, b, c, *np.int32([m, n, k]), grid=(-(-n // 64), -(-m // 64)), block=(256,))
    np.testing.assert_array_equal(c, a @ b)


def test_every_work_item_knows_where_it_is():
    module = Module("""
        #define AXIS(a) (__builtin_amdgcn_workgroup_id_##a() * __builtin_amdgcn_workgroup_size_##a() \\
                         + __builtin_amdgcn_workitem_id_##a())
        KERNEL locate(GLOBAL int *out) {
            int row = AXIS(z) * __builtin_amdgcn_grid_size_y() + AXIS(y);
            int at = row * __builtin_amdgcn_grid_size_x() + AXIS(x);
            out[at] += at + 1;
        }""")
    out = np.zeros(2 * 3 * 4 * 5 * 3 * 3, "i4")
    launch(module["locate"], out, grid=(2, 3, 4), block=(5, 3, 3))
    np.testing.assert_array_equal(out, np.arange(out.size) + 1)


def test_arguments_by_value():
    module = Module("""
        KERNEL echo(int8 a, GLOBAL double *out, int b, long c, float d, double e, int16 f) {
            out[0] = a, out[1] = b, out[2] = c, out[3] = d, out[4] = e, out[5] = f;
        }""")
    out = np.zeros(6)
    values = np.int8(-3), np.int32(7), np.int64(-(2**40)), np.float32(1.5), np.float64(0.1), np.int16(-300)
    launch(module["echo"], values[0], out, *values[1:])
    assert out.tolist() == [float(value) for value in values]


def test_objects_linked_together_keep_their_kernels_and_tables():
    module = Module(
        """static const int squares[] = {0, 1, 4, 9};
           KERNEL first(GLOBAL int *out) { out[THREAD] = squares[THREAD]; }""",
        """static const char *const words[] = {"zero", "one", "two", "three"};
           KERNEL second(GLOBAL int *out, int at) { out[THREAD] = words[THREAD][at]; }""",
    )
    out = np.zeros(4, "i4")
    launch(module["first"], out, block=(4,))
    assert out.tolist() == [0, 1, 4, 9]
    launch(module["second"], out, np.int32(1), block=(4,))
    assert out.tolist() == list(b"enwh")


@pytest.mark.parametrize("space", ["global", "lds", "flat"])
def test_loads_and_stores_of_every_width(space):
    """Each kernel reverses 50 elements, by way of a second buffer."""
    sizes = [1, 2, 4, 8, 12, 16, 32]
    staging = {"global": "spare", "lds": "tile", "flat": "(THREAD % 2 ? (T *)tile : (T *)spare)"}[space]
    reading = staging.replace("THREAD", "(49 - THREAD)")
    module = Module(
        "".join(
            f"""KERNEL reverse{size}(GLOBAL void *data, GLOBAL void *second) {{
                typedef struct {{ _Alignas({size & -size}) char bytes[{size}]; }} T;
                LDS T tile[50];
                GLOBAL T *spare = second, *values = data;
                {staging}[THREAD] = values[THREAD];
                BARRIER();
                values[THREAD] = {reading}[49 - THREAD];
            }}"""
            for size in sizes
        )
    )
    for size in sizes:
        data = samples("uint8", (50, size))
        expected = data[::-1].copy()
        launch(module[f"reverse{size}"], data, np.zeros_like(data), block=(50,))
        np.testing.assert_array_equal(data, expected)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_narrow_values_load_into_halves_of_a_register(dtype):
    module = Module(f"""
        typedef VECTOR(int16, 2) Pair;
        KERNEL pairs(GLOBAL {dtype} *in, GLOBAL Pair *out, GLOBAL {dtype} *high) {{
            LDS {dtype} tile[64];
            Pair pair = {{in[THREAD], in[63 - THREAD]}};
            out[THREAD] = pair;
            pair += pair;
            tile[THREAD] = pair.x, tile[63 - THREAD] = high[THREAD] = pair.y;
            BARRIER();
            out[32 + THREAD] = (Pair){{tile[63 - THREAD], tile[THREAD]}} + (Pair)1;
        }}""")
    data, out, high = samples(dtype, (64,)), np.zeros((2, 32, 2), "i2"), np.zeros(32, dtype)
    launch(module["pairs"], data, out, high)
    pairs = np.stack([data[:32], data[:31:-1]], -1)
    np.testing.assert_array_equal(out, [pairs, (2 * pairs[:, ::-1]).astype("i2") + 1])
    np.testing.assert_array_equal(high, 2 * pairs[:, 1])


def test_lds_accesses_with_two_offsets():
    module = Module("""
        KERNEL strided(GLOBAL long *data) {
            LDS int words[256];
            LDS long longs[256];
            for (int i = 0; i < 8; i++)
                words[THREAD + 32 * i] = longs[THREAD + 32 * i] = data[THREAD] + i;
            BARRIER();
            int j = 31 - THREAD;
            data[THREAD] = words[j] + 2 * words[j + 64] + 3 * longs[j + 32] + 4 * longs[j + 224];
        }""")
    data = 100 * np.arange(32)
    launch(module["strided"], data)
    np.testing.assert_array_equal(data, 1000 * np.arange(32)[::-1] + 2 * 2 + 3 * 1 + 4 * 7)


@pytest.mark.parametrize("length", [8, 16, 300])
def test_private_arrays(length):
    """Short ones live in registers, indexed through M0, and long ones in scratch memory."""
    module = Module(f"""
        KERNEL count(GLOBAL const int *in, GLOBAL int *out, int n) {{
            int counts[{length}] = {{0}};
            for (int i = 0; i < n; i++)
                counts[in[i]] += THREAD, counts[in[i + THREAD]] += 1000;
            out[THREAD] = counts[in[THREAD]];
        }}""")
    data, out = np.random.default_rng(0).integers(0, length, 140, "i4"), np.zeros(40, "i4")
    launch(module["count"], data, out, np.int32(100), block=(40,))
    expected = [t * sum(data[:100] == data[t]) + 1000 * sum(data[t : t + 100] == data[t]) for t in range(40)]
    assert out.tolist() == expected


def test_calls_recursion_and_pointers_to_the_stack():
    module = Module("""
        static __attribute__((noinline)) void fibonacci(int n, int *result) {
            int a = n, b = 0;
            if (n > 1)
                fibonacci(n - 1, &a), fibonacci(n - 2, &b);
            *result = a + b;
        }
        KERNEL series(GLOBAL int *out) { fibonacci(THREAD, (int *)&out[THREAD]); }""")
    out = np.zeros(10, "i4")
    launch(module["series"], out, block=(10,))
    assert out.tolist() == [0, 1, 1, 2, 3, 5, 8, 13, 21, 34]


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64", "float32", "float64"])
def test_atomics(dtype):
    """Each workgroup reduces in LDS, and then into global memory."""
    operations = {"add": np.add, "min": np.minimum, "max": np.maximum}
    if "int" in dtype:
        operations |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
    body = "".join(
        f"""if (THREAD == 0) partial = in[GROUP * 64];
            BARRIER();
            if (THREAD) __atomic_fetch_{name}(&partial, in[GROUP * 64 + THREAD], __ATOMIC_RELAXED);
            BARRIER();
            if (THREAD == 0) __atomic_fetch_{name}(&out[{i}], partial, __ATOMIC_SEQ_CST);"""
        for i, name in enumerate(operations)
    )
    module = Module(
        f"KERNEL reduce(GLOBAL {dtype} *in, GLOBAL {dtype} *out) {{ LDS {dtype} partial; {body} }}"
    )
    data = np.random.default_rng(0).integers(-999, 999, 64 * 200).astype(dtype)
    out = np.full(len(operations), 5, dtype)
    launch(module["reduce"], data, out, grid=(200,), block=(64,))
    assert out.tolist() == [function.reduce(data, initial=5, dtype=dtype) for function in operations.values()]


def test_atomics_return_what_they_found():
    module = Module("""
        KERNEL tickets(GLOBAL int *counter, GLOBAL int *out) {
            LDS int last;
            last = 0;
            BARRIER();
            int seen = 0;
            while (!__atomic_compare_exchange_n(&last, &seen, seen + 1, 0, __ATOMIC_RELAXED,
                                                __ATOMIC_RELAXED)) {}
            out[__atomic_fetch_add(counter, 1, __ATOMIC_RELAXED)] = GROUP * 64 + seen;
        }""")
    out = np.zeros(64 * 20, "i4")
    launch(module["tickets"], np.zeros(1, "i4"), out, grid=(20,), block=(64,))
    np.testing.assert_array_equal(np.sort(out), np.arange(out.size))
