"""Random operators. Each number is a hash of its position, the seed, the run and the loops around it."""

import math
import zlib
from collections.abc import Sequence

import numpy as np

from aotc.frontend.arguments import dtype_of, scalar, shape_of
from aotc.frontend.precision import wide
from aotc.frontend.registry import Node, operator
from aotc.ir import Tensor, dtypes, indexing, ops, simplify
from aotc.ir import primitives as prim
from aotc.ir.dtypes import BOOL, FLOAT32, UINT32, DType
from aotc.ir.symbolic import Dim


def _mixed(bits: Tensor) -> Tensor:
    """MurmurHash3's finalizer: each bit of the result depends on all those given."""
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    return bits ^ (bits >> 16)


def _uniform(node: Node, shape: Sequence[Dim], seed: float | None, stream: int = 0) -> Tensor:
    """fp32 numbers from 0 up to 1. Without a seed, each node has its own."""
    builder = node.builder
    start = zlib.crc32(node.place.encode()) if seed is None else int(np.float32(seed).view(UINT32))
    key = _mixed(ops.constant(builder, start, UINT32))
    for part in (stream, prim.RUN_NUMBER.expr, *builder.iterations):
        key = _mixed(key + ops.lift(builder, part, UINT32) + 0x9E3779B9)
    counter = ops.formula(builder, shape, lambda *i: indexing.flatten(i, shape)).astype(UINT32)
    return (_mixed(_mixed(counter + key) ^ key) >> 8).astype(FLOAT32) * 2.0**-24


def _type(number: int | None, like: Tensor) -> DType:
    return like.dtype if number is None else dtype_of(number)


def _between(
    node: Node,
    shape: Sequence[Dim],
    dtype: DType,
    *,
    low: float = 0,
    high: float = 1,
    seed: float | None = None,
) -> Tensor:
    return (_uniform(node, shape, seed).astype(dtypes.arithmetic(dtype)) * (high - low) + low).astype(dtype)


def _normal(
    node: Node,
    shape: Sequence[Dim],
    dtype: DType,
    *,
    mean: float = 0,
    scale: float = 1,
    seed: float | None = None,
) -> Tensor:
    """By the Box-Muller transform."""
    radius = ops.sqrt(-2 * ops.log(1 - _uniform(node, shape, seed)))
    standard = radius * ops.cos(2 * math.pi * _uniform(node, shape, seed, stream=1))
    return (standard.astype(dtypes.arithmetic(dtype)) * scale + mean).astype(dtype)


@operator("RandomUniform")
def random_uniform(*, node: Node, shape: Sequence[int], dtype: int = 1, **parameters: float) -> Tensor:
    return _between(node, shape, dtype_of(dtype), **parameters)


@operator("RandomUniformLike")
def random_uniform_like(x: Tensor, *, node: Node, dtype: int | None = None, **parameters: float) -> Tensor:
    return _between(node, x.shape, _type(dtype, x), **parameters)


@operator("RandomNormal")
def random_normal(*, node: Node, shape: Sequence[int], dtype: int = 1, **parameters: float) -> Tensor:
    return _normal(node, shape, dtype_of(dtype), **parameters)


@operator("RandomNormalLike")
def random_normal_like(x: Tensor, *, node: Node, dtype: int | None = None, **parameters: float) -> Tensor:
    return _normal(node, x.shape, _type(dtype, x), **parameters)


@operator("Bernoulli")
def bernoulli(chance: Tensor, *, node: Node, dtype: int | None = None, seed: float | None = None) -> Tensor:
    return (_uniform(node, chance.shape, seed) < chance.astype(FLOAT32)).astype(_type(dtype, chance))


@operator("Multinomial")
def multinomial(
    logits: Tensor, *, node: Node, dtype: int = 6, sample_size: int = 1, seed: float | None = None
) -> Tensor:
    batch, _ = shape_of(logits, 2)
    logits = logits.astype(FLOAT32)
    totals = ops.scan("add", ops.exp(logits - logits.max(1, keepdims=True)), 1)[:, None]
    draws = _uniform(node, (batch, sample_size, 1), seed) * totals[..., -1:]
    return (totals[..., :-1] <= draws).astype(dtype_of(dtype)).sum(-1)


@operator("Dropout")
def dropout(
    x: Tensor,
    ratio: Tensor | float | None = None,
    training: Tensor | None = None,
    *,
    node: Node,
    seed: int | None = None,
) -> list[Tensor]:
    if training is None or simplify.scalar(training) is False:
        return [x, ops.full(x.builder, x.shape, 1, BOOL if node.opset >= 10 else x.dtype)]
    ratio = scalar(ops.lift(x.builder, 0.5 if ratio is None else ratio, FLOAT32)).astype(FLOAT32)
    ratio = ops.where(scalar(training), ratio, 0)
    kept = _uniform(node, x.shape, seed) >= ratio
    return [ops.where(kept, wide(x) / (1 - ratio).astype(wide(x).dtype), 0).astype(x.dtype), kept]
