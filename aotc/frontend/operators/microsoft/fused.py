"""Standard operators that onnxruntime's optimizer has fused."""

from collections.abc import Sequence
from typing import Any

from aotc.frontend.arguments import choose, shape_of
from aotc.frontend.operators import activations as act
from aotc.frontend.operators.arithmetic import clip
from aotc.frontend.operators.convolution import conv
from aotc.frontend.operators.movement import chunks
from aotc.frontend.operators.normalization import layer_norm, rms_norm
from aotc.frontend.operators.products import gemm, transposed
from aotc.frontend.operators.recurrent import ACTIVATIONS
from aotc.frontend.precision import wide, widened
from aotc.frontend.registry import MICROSOFT, operator
from aotc.ir import Tensor, ops
from aotc.ir.dtypes import FLOAT32, INT32


def plus(x: Tensor, term: Tensor | None) -> Tensor:
    return x + term if term else x


@operator("Gelu", "BiasGelu", domain=MICROSOFT)
@widened
def bias_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return act.gelu(plus(x, bias))


@operator("FastGelu", domain=MICROSOFT)
@widened
def fast_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return act.gelu(plus(x, bias), approximate="tanh")


@operator("GemmFastGelu", domain=MICROSOFT)
def gemm_fast_gelu(x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    return fast_gelu(x @ w, bias)


@operator("QuickGelu", domain=MICROSOFT)
def quick_gelu(x: Tensor, *, alpha: float = 1.702) -> Tensor:
    return act.swish(x, alpha=alpha)


@operator("BiasSplitGelu", domain=MICROSOFT)
@widened
def bias_split_gelu(x: Tensor, bias: Tensor) -> Tensor:
    value, gate = chunks(x + bias, 2)
    return value * act.gelu(gate)


@operator("BiasAdd", domain=MICROSOFT)
def bias_add(x: Tensor, bias: Tensor, skip: Tensor) -> Tensor:
    return x + bias + skip


def _activated(x: Tensor, name: str, parameters: Sequence[float | None]) -> Tensor:
    if not name:
        return x
    function, keys = choose("activation", name.lower(), ACTIVATIONS | {"clip": (clip, ("min", "max"))})
    return function(
        x, **{key: value for key, value in zip(keys, parameters, strict=False) if value is not None}
    )


@operator("FusedConv", domain=MICROSOFT)
def fused_conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **attributes: Any,
) -> Tensor:
    return _activated(plus(conv(x, w, bias, **attributes), residual), activation, activation_params)


@operator("FusedGemm", domain=MICROSOFT)
def fused_gemm(
    *operands: Tensor,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    **attributes: Any,
) -> Tensor:
    second = activation_gamma if activation == "Selu" else activation_beta
    return _activated(gemm(*operands, **attributes), activation, [activation_alpha, second])


@operator("FusedMatMul", "TransposeMatMul", domain=MICROSOFT)
def fused_matmul(
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    left = transposed(ops.moveaxis(a, 0, -2) if transBatchA else a, transA)
    right = transposed(ops.moveaxis(b, 0, -2) if transBatchB else b, transB)
    return (wide(left @ right) * alpha).astype(a.dtype)


@operator("SkipLayerNormalization", domain=MICROSOFT)
def skip_layer_norm(
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    beta: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Tensor]:
    total = plus(wide(x) + wide(skip), bias and wide(bias))
    y, mean, inverse = layer_norm(total, gamma, beta, epsilon=epsilon)
    return [y.astype(x.dtype), mean, inverse, total.astype(x.dtype)]


@operator("SkipSimplifiedLayerNormalization", domain=MICROSOFT)
def skip_rms_norm(
    x: Tensor, skip: Tensor, gamma: Tensor, bias: Tensor | None = None, *, epsilon: float = 1e-12
) -> list[Tensor]:
    total = plus(wide(x) + wide(skip), bias and wide(bias))
    y, inverse = rms_norm(total, gamma, epsilon=epsilon)
    return [y.astype(x.dtype), ops.full(x.builder, inverse.shape, 0, FLOAT32), inverse, total.astype(x.dtype)]


@operator("EmbedLayerNormalization", domain=MICROSOFT)
def embed_layer_norm(
    ids: Tensor,
    segment_ids: Tensor | None,
    words: Tensor,
    positions: Tensor,
    segments: Tensor | None,
    gamma: Tensor,
    beta: Tensor,
    mask: Tensor | None = None,
    position_ids: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> list[Tensor]:
    batch, length = shape_of(ids, 2)
    total = wide(ops.take(words, ids)) + wide(
        ops.take(positions, position_ids or ops.arange(ids.builder, length))
    )
    if segments and segment_ids:
        total += wide(ops.take(segments, segment_ids))
    lengths = mask.equals(1).astype(INT32).sum(1) if mask else ops.full(ids.builder, [batch], 0, INT32)
    return [
        layer_norm(total, gamma, beta, epsilon=epsilon)[0].astype(words.dtype),
        lengths,
        total.astype(words.dtype),
    ]
