"""C expressions, compiled for the GPU, against NumPy."""

import random
from fractions import Fraction
from functools import cache

import numpy as np
import pytest

from tests.emulator.hip import Module, launch
from tests.emulator.values import FLOATS, INTEGERS, assert_same, samples

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

COUNT = 2048

# How a kernel visits element i. Each way leads the compiler to other instructions.
LOOPS = {
    "vector": "int i = GROUP * 64 + THREAD;",
    "scalar": "for (int i = GROUP * 64; i < GROUP * 64 + 64; i += step)",
    "divergent": "for (int i = GROUP * 64 + THREAD, k = 0; k < 3; k += step) if (THREAD % 3 == k)",
}


def kernel(name, source_type, result_type, expressions, loop):
    stores = "".join(f"out[{row * COUNT} + i] = {text};\n" for row, text in enumerate(expressions))
    return f"""
        KERNEL {name}(GLOBAL const {source_type} *restrict in, GLOBAL {result_type} *restrict out,
                      int step) {{
            typedef {source_type} T;
            {LOOPS[loop]} {{
                T a = in[i], b = in[{COUNT} + i], c = in[{2 * COUNT} + i];
                {stores}
            }}
        }}"""


def check(function, inputs, result_type, cases):
    out = np.zeros((len(cases), *inputs.shape[1:]), result_type)
    launch(function, inputs, out, np.int32(1), grid=(COUNT // 64,), block=(64,))
    for (text, reference), actual in zip(cases.items(), out, strict=True):
        assert_same(actual, reference(*inputs), text, *inputs, signed_zeros="num(" not in text)


def exact(function, saturate=False):
    """Computes with Python's integers, and then wraps or saturates."""

    def reference(*arrays):
        info = np.iinfo(arrays[0].dtype)
        values = np.frompyfunc(function, 3, 1)(*(array.astype(object) for array in arrays))
        return np.clip(values, info.min, info.max) if saturate else (values % 2**64).astype(np.uint64)

    return reference


def fused_multiply_add(a, b, c):
    """In float64, rounded so that narrowing it to the inputs' type gives what rounding once would."""
    result = (a.astype(np.longdouble) * b + c).astype(np.float64)
    for at in zip(*np.nonzero(np.isfinite(result) & (result != 0)), strict=True):
        value = Fraction(float(a[at])) * Fraction(float(b[at])) + Fraction(float(c[at]))
        result[at] = value
        if a.dtype != np.float64 and (error := value - Fraction(result[at])):
            result[at] = np.nextafter(result[at], np.inf if error > 0 else -np.inf)
    return result


def lanewise_cases(dtype):
    """What is written alike for a number and for a vector of them."""
    call = "__builtin_elementwise_"
    cases = {"a + b": lambda a, b, c: a + b, "a - b": lambda a, b, c: a - b, "-a * c": lambda a, b, c: -a * c}
    if dtype in FLOATS:
        return cases | {
            "a / b": lambda a, b, c: a / b,
            f"{call}abs(a) - c": lambda a, b, c: abs(a) - c,
            f"{call}fma(a, -b, c)": lambda a, b, c: fused_multiply_add(a, -b, c),
            f"{call}minnum(a, b)": lambda a, b, c: np.fmin(a, b),
            f"{call}maxnum({call}maxnum(a, c), b)": lambda a, b, c: np.fmax(np.fmax(a, c), b),
            f"{call}minnum({call}maxnum(b + c, (T)0), (T)1)": lambda a, b, c: np.fmin(np.fmax(b + c, 0), 1),
            f"{call}copysign(a, b)": lambda a, b, c: np.copysign(a, b),
            f"{call}sqrt(a)": lambda a, b, c: np.sqrt(a),
            f"{call}floor(a)": lambda a, b, c: np.floor(a),
            f"{call}ceil(a)": lambda a, b, c: np.ceil(a),
            f"{call}trunc(a)": lambda a, b, c: np.trunc(a),
            f"{call}rint(a)": lambda a, b, c: np.rint(a),
        }
    top = np.iinfo(dtype).bits - 1
    return cases | {
        "a * b + c": lambda a, b, c: a * b + c,
        "(a & b) | (~a & c)": lambda a, b, c: (a & b) | (~a & c),
        "~(a ^ b) ^ c": lambda a, b, c: ~(a ^ b) ^ c,
        f"a << (b & {top})": lambda a, b, c: a << (b & top),
        f"a >> (b & {top})": lambda a, b, c: a >> (b & top),
        f"{call}min(a, b)": lambda a, b, c: np.minimum(a, b),
        f"{call}max({call}max(a, c), b)": lambda a, b, c: np.maximum(np.maximum(a, c), b),
        f"{call}min({call}max(a, (T)3), (T)99)": lambda a, b, c: np.clip(a, 3, 99),
        f"{call}add_sat(a, b)": exact(lambda a, b, c: a + b, saturate=True),
        f"{call}sub_sat(a, b)": exact(lambda a, b, c: a - b, saturate=True),
        f"{call}popcount(a)": lambda a, b, c: np.bitwise_count(a.view(f"u{a.itemsize}")),
    }


def number_cases(dtype):
    cases = lanewise_cases(dtype) | {
        "(a < b) + 2 * (b <= c) + 4 * (a == c)": lambda a, b, c: (a < b) + 2 * (b <= c) + 4 * (a == c),
        "(a > 2) + 2 * !(c >= b) + 4 * (b != 1)": lambda a, b, c: (a > 2) + 2 * ~(c >= b) + 4 * (b != 1),
        "a > c ? -b : a": lambda a, b, c: np.where(a > c, -b, a),
    }
    if dtype in FLOATS:
        suffix = {"float16": "f16", "float32": "f", "float64": ""}[dtype]
        return cases | {
            "__builtin_isnan(a) + 2 * __builtin_isinf(b)": lambda a, b, c: np.isnan(a) + 2 * np.isinf(b),
            "__builtin_isfpclass(a, 0x90)": lambda a, b, c: (a != 0) & (abs(a) < np.finfo(dtype).tiny),
            f"__builtin_ldexp{suffix}(a, i % 300 - 150)": lambda a, b, c: np.ldexp(
                a, np.arange(COUNT) % 300 - 150
            ),
            f"__builtin_frexp{suffix}(a, &(int){{0}})": lambda a, b, c: np.frexp(a)[0],
            f"({{ int e; __builtin_frexp{suffix}(a, &e); e; }})": lambda a, b, c: np.frexp(a)[1],
        }
    bits = np.iinfo(dtype).bits
    unsigned = f"(uint{bits})a"
    return cases | {
        "b && b != -1 ? a / b : -a": exact(
            lambda a, b, c: int(Fraction(a, b)) if b and b != all_ones(dtype) else -a
        ),
        "c > 0 ? a % c : 0": lambda a, b, c: np.where(c > 0, np.fmod(a, np.maximum(c, 1)), 0),
        "a / 7 + b % 10": exact(lambda a, b, c: int(Fraction(a, 7)) + b - 10 * int(Fraction(b, 10))),
        f"(unsigned __int128)a * b >> {bits}": exact(lambda a, b, c: a * b >> bits),
        "a < 0 ? -a : a": lambda a, b, c: abs(a),
        f"__builtin_clzg({unsigned}, {bits})": exact(lambda a, b, c: bits - (a % 2**bits).bit_length()),
        f"__builtin_ctzg({unsigned}, -1)": exact(lambda a, b, c: (a & -a).bit_length() - 1),
        f"__builtin_bitreverse{bits}(a)": exact(lambda a, b, c: int(f"{a % 2**bits:0{bits}b}"[::-1], 2)),
        f"__builtin_rotateright{bits}(a, b)": exact(lambda a, b, c: a % 2**bits * (2**bits + 1) >> b % bits),
        f"__builtin_bswap64(a) >> {64 - bits}": lambda a, b, c: a.byteswap(),
    }


def all_ones(dtype):
    """The value that equals -1 in C, where small types are promoted first."""
    return np.iinfo(dtype).max if dtype in ("uint32", "uint64") else -1


@cache
def number_module(dtype):
    return Module("".join(kernel(loop, dtype, dtype, number_cases(dtype), loop) for loop in LOOPS))


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_operators(dtype, loop):
    check(number_module(dtype)[loop], samples(dtype, (3, COUNT)), dtype, number_cases(dtype))


@pytest.mark.parametrize(("dtype", "width"), [("int8", 4), ("int16", 2), ("uint16", 4), ("float16", 2)])
def test_packed_operators(dtype, width):
    cases = lanewise_cases(dtype) | {
        f"a.{'yxwz'[:width]} + c + (T)2": lambda a, b, c: a[:, [1, 0, 3, 2][:width]] + c + 2,
        "b * c.y": lambda a, b, c: b * c[:, 1:2],
    }
    module = Module(f"typedef VECTOR({dtype}, {width}) V;" + kernel("packed", "V", "V", cases, "vector"))
    check(module["packed"], samples(dtype, (3, COUNT, width)), dtype, cases)


@pytest.mark.parametrize("source", INTEGERS + FLOATS)
def test_conversions(source):
    inputs = samples(source, (3, COUNT))
    module = Module("".join(kernel(f"to_{to}", source, to, ["a"], "vector") for to in INTEGERS + FLOATS))
    for to in INTEGERS + FLOATS:
        values = inputs
        if source in FLOATS and to in INTEGERS:  # C leaves the others undefined
            wide = inputs.astype(np.float64)
            values = np.where((wide >= np.iinfo(to).min) & (wide < np.iinfo(to).max), inputs, 0)
        check(module[f"to_{to}"], values, to, {f"({to})a": lambda a, b, c: a})


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_division_is_correctly_rounded_over_all_exponents(dtype):
    function = Module(kernel("divide", dtype, dtype, ["a / b"], "vector"))["divide"]
    info = np.finfo(dtype)
    for seed in range(60):
        inputs = samples(dtype, (3, COUNT), seed)
        if seed % 2:  # quotients that are denormal, or nearly
            inputs[0] = inputs[1] * info.tiny * np.random.default_rng(seed).uniform(0, 2, COUNT)
        check(function, inputs, dtype, {"a / b": lambda a, b, c: a / b})


def random_expression(rng, depth):
    """C and NumPy for an int32 that mixes widths, which is what brings out SDWA, bit fields and permutes."""
    if depth == 0:
        name = rng.choice(["a", "b", "c", "a", "b", "c", str(rng.choice([1, 255, 0xFF00, -77, 0x12345]))])
        return name, lambda *inputs: inputs["abc".index(name)] if name.isalpha() else np.int32(name)
    (x, f), (y, g) = random_expression(rng, depth - 1), random_expression(rng, rng.randrange(depth))
    narrow, shift = rng.choice(INTEGERS[:4]), rng.choice([1, 5, 8, 8, 16, 16, 24])
    text, function = rng.choice(
        [
            (f"{x} + {y}", np.add),
            (f"{x} - {y}", np.subtract),
            (f"{x} * {y}", np.multiply),
            (f"{x} & {y}", np.bitwise_and),
            (f"{x} ^ {y}", np.bitwise_xor),
            (f"{x} << {shift} | {y}", lambda p, q: p << shift | q),
            (f"__builtin_elementwise_max({x}, {y})", np.maximum),
            (f"{x} < {y}", np.less),
            (f"({narrow})({x} >> {shift})", lambda p, q: (p >> shift).astype(narrow)),
            (f"({narrow}){x} * ({narrow}){y}", lambda p, q: p.astype(narrow) * np.int32(q.astype(narrow))),
            (f"({narrow}){x} / ((uint8){y} | 1)", lambda p, q: np.trunc(p.astype(narrow) / (q & 255 | 1))),
            (f"(int64){x} * {y} >> {shift}", lambda p, q: np.int64(p) * q >> shift),
            (f"(float)({narrow}){x} * 0.5f", lambda p, q: np.trunc(p.astype(narrow) * 0.5)),
        ]
    )
    return f"(int32)({text})", lambda *inputs: function(f(*inputs), g(*inputs)).astype(np.int32)


@pytest.mark.parametrize("loop", LOOPS)
def test_random_expressions(loop):
    rng = random.Random(loop)
    cases = dict(random_expression(rng, rng.randrange(2, 5)) for _ in range(120))
    module = Module(kernel("mixed", "int32", "int32", cases, loop))
    check(module["mixed"], samples("int32", (3, COUNT)), "int32", cases)
