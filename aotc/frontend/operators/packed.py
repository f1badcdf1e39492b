"""Weights that are packed into bytes, several to a byte or in GGUF's blocks."""

from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from aotc.frontend.arguments import choose, dtype_of
from aotc.frontend.operators.movement import chunks
from aotc.frontend.registry import operator
from aotc.ir import Tensor, ops
from aotc.ir import symbolic as sym
from aotc.ir.dtypes import FLOAT16, FLOAT32, INT8, INT32, UINT8, UINT32, DType
from aotc.ir.symbolic import Dim


def fields(x: Tensor, bits: int, run: Dim = 1) -> Tensor:
    """The bytes along the last axis as their bit fields, the lowest first.

    Each `run` of bytes gives all its lowest fields, then all its next ones, and so on.
    """
    count = 8 // bits
    shape = (*x.shape[:-1], x.shape[-1] * count)
    source = ops.view(x, shape, lambda *i: (*i[:-1], i[-1] // (run * count) * run + i[-1] % run))
    shifts = ops.formula(x.builder, shape[-1:], lambda i: i // run % count * bits).astype(UINT8)
    return x if bits == 8 else (source >> shifts) & (1 << bits) - 1


# Each decoder takes `[block, byte]` and gives `[block, value]`.


def _float(blocks: Tensor, start: int, dtype: DType = FLOAT16) -> Tensor:
    word = np.dtype(f"u{dtype.itemsize}")
    parts = (blocks[:, start + at, None].astype(word) << 8 * at for at in range(dtype.itemsize))
    return ops.bitcast(reduce(Tensor.__or__, parts), dtype).astype(FLOAT32)


def _numbers(x: Tensor, bits: int, run: int) -> Tensor:
    return fields(x, bits, run).astype(FLOAT32)


def _signed(x: Tensor) -> Tensor:
    return ops.bitcast(x, INT8).astype(FLOAT32)


def _each(scales: Tensor, values: int) -> Tensor:
    """Each scale of a block, repeated for that many values."""
    return ops.view(
        scales, (scales.shape[0], scales.shape[1] * values), lambda block, i: (block, i // values)
    )


def _looked_up(table: Sequence[int], codes: Tensor) -> Tensor:
    return ops.take(ops.constant(codes.builder, table, FLOAT32), codes.astype(INT32))


def _plain(blocks: Tensor, bits: int, has_offset: bool) -> Tensor:
    codes = _numbers(blocks[:, -16:], 4, 16)
    if bits == 5:
        codes += 16 * _numbers(blocks[:, -20:-16], 1, 1)
    scale = _float(blocks, 0)
    return scale * codes + _float(blocks, 2) if has_offset else scale * (codes - 2 ** (bits - 1))


def _q2_k(blocks: Tensor) -> Tensor:
    scales, offsets = chunks(_numbers(blocks[:, :16], 4, 16), 2)
    codes = _numbers(blocks[:, 16:80], 2, 32)
    return _each(_float(blocks, 80) * scales, 16) * codes - _each(_float(blocks, 82) * offsets, 16)


def _q3_k(blocks: Tensor) -> Tensor:
    scales = _numbers(blocks[:, 96:104], 4, 8) + 16 * _numbers(blocks[:, 104:108], 2, 4) - 32
    codes = _numbers(blocks[:, 32:96], 2, 32) + 4 * _numbers(blocks[:, :32], 1, 32) - 4
    return _each(_float(blocks, 108) * scales, 16) * codes


def _q4_k(blocks: Tensor, bits: int) -> Tensor:
    def six_bits(first: Tensor, rest: Tensor) -> Tensor:
        return ops.concat([first & 63, rest | first >> 6 << 4], 1).astype(FLOAT32)

    scales, offsets = map(six_bits, chunks(blocks[:, 4:12], 2), chunks(fields(blocks[:, 12:16], 4, 4), 2))
    codes = _numbers(blocks[:, -128:], 4, 32)
    if bits == 5:
        codes += 16 * _numbers(blocks[:, 16:48], 1, 32)
    return _each(_float(blocks, 0) * scales, 32) * codes - _each(_float(blocks, 2) * offsets, 32)


def _q6_k(blocks: Tensor) -> Tensor:
    codes = _numbers(blocks[:, :128], 4, 64) + 16 * _numbers(blocks[:, 128:192], 2, 32) - 32
    return _each(_float(blocks, 208) * _signed(blocks[:, 192:208]), 16) * codes


_NONLINEAR = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
_DOUBLED_FP4 = tuple(sign * value for sign in (1, -1) for value in (0, 1, 2, 3, 4, 6, 8, 12))


def _iq4_xs(blocks: Tensor) -> Tensor:
    scales = _numbers(blocks[:, 4:8], 4, 1) + 16 * _numbers(blocks[:, 2:4], 2, 1) - 32
    return _each(_float(blocks, 0) * scales, 32) * _looked_up(_NONLINEAR, fields(blocks[:, 8:], 4, 16))


def _mxfp4(blocks: Tensor) -> Tensor:
    exponent = blocks[:, :1].astype(UINT32)
    half_scale = ops.where(exponent < 2, (exponent + 1) << 21, (exponent - 1) << 23)
    return ops.bitcast(half_scale, FLOAT32) * _looked_up(_DOUBLED_FP4, fields(blocks[:, 1:], 4, 16))


# For each format: the values in a block, its bytes, and its decoder.
FORMATS: dict[str, tuple[int, int, Callable[[Tensor], Tensor]]] = {
    "gguf:q1_0": (128, 18, lambda b: _float(b, 0) * (2 * _numbers(b[:, 2:], 1, 1) - 1)),
    "gguf:q2_0": (64, 18, lambda b: _float(b, 0) * (_numbers(b[:, 2:], 2, 1) - 1)),
    "gguf:q4_0": (32, 18, partial(_plain, bits=4, has_offset=False)),
    "gguf:q4_1": (32, 20, partial(_plain, bits=4, has_offset=True)),
    "gguf:q5_0": (32, 22, partial(_plain, bits=5, has_offset=False)),
    "gguf:q5_1": (32, 24, partial(_plain, bits=5, has_offset=True)),
    "gguf:q8_0": (32, 34, lambda b: _float(b, 0) * _signed(b[:, 2:])),
    "gguf:q8_1": (32, 36, lambda b: _float(b, 0) * _signed(b[:, 4:])),
    "gguf:q2_k": (256, 84, _q2_k),
    "gguf:q3_k": (256, 110, _q3_k),
    "gguf:q4_k": (256, 144, partial(_q4_k, bits=4)),
    "gguf:q5_k": (256, 176, partial(_q4_k, bits=5)),
    "gguf:q6_k": (256, 210, _q6_k),
    "gguf:q8_k": (256, 292, lambda b: _float(b, 0, FLOAT32) * _signed(b[:, 4:260])),
    "gguf:iq4_nl": (32, 18, lambda b: _float(b, 0) * _looked_up(_NONLINEAR, fields(b[:, 2:], 4, 16))),
    "gguf:iq4_xs": (256, 136, _iq4_xs),
    "gguf:tq2_0": (256, 66, lambda b: _float(b, 64) * (_numbers(b[:, :64], 2, 32) - 1)),
    "gguf:mxfp4": (32, 17, _mxfp4),
}


@operator("DequantizePacked")
def dequantize_packed(x: Tensor, *, format: str, shape: Sequence[int], output_dtype: int = 1) -> Tensor:
    values, size, decode = choose("format", format, FORMATS)
    return (
        decode(x.reshape(sym.product(shape) // values, size)).reshape(*shape).astype(dtype_of(output_dtype))
    )
