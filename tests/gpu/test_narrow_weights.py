"""Weights of a few bits, decoded inside the product."""

import numpy as np
import pytest

from aotc.frontend.operators.microsoft.blocks import matmul_n_bits
from aotc.frontend.operators.packed import FORMATS, dequantize_packed
from aotc.ir import ops
from tests.gpu.launches import launches
from tests.graphs import noise

DEPTH, COLUMNS = 2048, 1024


def four_bits(x):
    codes = ops.constant(x.builder, noise(COLUMNS, DEPTH // 2, dtype=np.uint8))
    scales = ops.constant(x.builder, noise(COLUMNS, DEPTH // 32, dtype=x.dtype) / 64)
    return matmul_n_bits(x, codes, scales, K=DEPTH, N=COLUMNS, block_size=32)


def gguf(name):
    def product(x):
        values, size, _ = FORMATS[f"gguf:{name}"]
        # Without the high bits of any byte's exponent, every scale is finite.
        blocks = ops.constant(x.builder, noise(COLUMNS * DEPTH // values * size, dtype=np.uint8) & 0xBF)
        return x @ dequantize_packed(blocks, format=f"gguf:{name}", shape=(COLUMNS, DEPTH)).transpose(1, 0)

    return product


@pytest.mark.parametrize(
    ("product", "dtype"), [(four_bits, "f4"), (four_bits, "f2"), (gguf("q4_0"), "f4"), (gguf("q4_k"), "f4")]
)
def test_a_vector_reads_them_once_and_in_wide_loads(compiled, product, dtype):
    model = compiled(product, (dtype, ["rows", DEPTH]), rows=1)
    for rows in (1, 3, 40):
        model.check(rows=rows, tolerance=1e-5 if dtype == "f4" else 2e-3)
    [launch] = launches(model, rows=1)
    assert launch.distinct_bytes < 0.65 * DEPTH * COLUMNS and launch.waves >= 160
    # The RX 6700 XT does 17 operations in the time that it reads a byte, which holds under two weights.
    assert 32 * launch.vector_instructions < 8.5 * DEPTH * COLUMNS
