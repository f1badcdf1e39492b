"""The operators that onnxruntime's tools write for 8-bit activations."""

from collections.abc import Callable
from typing import Any

from aotc.frontend.arguments import scalar
from aotc.frontend.operators import activations, pooling, quantization
from aotc.frontend.operators.microsoft.attention import self_attention
from aotc.frontend.operators.microsoft.fused import plus
from aotc.frontend.operators.products import transposed
from aotc.frontend.operators.quantization import dequantize, matmul_integer, quantize, quantize_dynamically
from aotc.frontend.operators.recurrent import Product, long_short_term
from aotc.frontend.operators.softmax import over_axes_from, softmax
from aotc.frontend.precision import wide
from aotc.frontend.registry import MICROSOFT, operator
from aotc.ir import Tensor, ops
from aotc.ir.dtypes import FLOAT32

operator("QuantizeLinear", domain=MICROSOFT)(quantize)
operator("DequantizeLinear", domain=MICROSOFT)(dequantize)


def _like(y: Tensor, x: Tensor, scale: Tensor, zero: Tensor | None) -> Tensor:
    """`y` quantized to the type of `x`."""
    return quantize(y, scale, zero or ops.constant(x.builder, 0, x.dtype))


def _channels_first(x: Tensor, channels_last: int, compute: Callable[[Tensor], Tensor]) -> Tensor:
    return ops.moveaxis(compute(ops.moveaxis(x, -1, 1)), 1, -1) if channels_last else compute(x)


def _define_unary(name: str, compute: Callable[..., Tensor]) -> None:
    @operator(name, domain=MICROSOFT)
    def define(
        x: Tensor,
        x_scale: Tensor,
        x_zero: Tensor | None,
        scale: Tensor,
        zero: Tensor | None = None,
        *,
        channels_last: int = 0,
        **attributes: Any,
    ) -> Tensor:
        y = _channels_first(dequantize(x, x_scale, x_zero), channels_last, lambda x: compute(x, **attributes))
        return _like(y, x, scale, zero)


def _define_binary(name: str, function: str) -> None:
    @operator(name, domain=MICROSOFT)
    def define(
        a: Tensor,
        a_scale: Tensor,
        a_zero: Tensor | None,
        b: Tensor,
        b_scale: Tensor,
        b_zero: Tensor | None,
        scale: Tensor,
        zero: Tensor | None = None,
    ) -> Tensor:
        return _like(
            ops.apply(function, dequantize(a, a_scale, a_zero), dequantize(b, b_scale, b_zero)),
            a,
            scale,
            zero,
        )


def _softmax(x: Tensor, *, opset: int, axis: int = -1) -> Tensor:
    return softmax(x, axis=axis) if opset >= 13 else over_axes_from(softmax, x, axis)


_define_binary("QLinearAdd", "add")
_define_binary("QLinearMul", "mul")
_define_unary("QLinearAveragePool", pooling.average_pool)
_define_unary("QLinearGlobalAveragePool", pooling.global_average_pool)
_define_unary("QLinearLeakyRelu", activations.leaky_relu)
_define_unary("QLinearReduceMean", lambda x, axes, keepdims: x.mean(axes, bool(keepdims)))
_define_unary("QLinearSigmoid", ops.sigmoid)
_define_unary("QLinearSoftmax", _softmax)


@operator("QLinearConcat", domain=MICROSOFT)
def concat(scale: Tensor, zero: Tensor, *triples: Tensor, axis: int) -> Tensor:
    return ops.concat(
        [quantize(dequantize(*triples[at : at + 3]), scale, zero) for at in range(0, len(triples), 3)], axis
    )


@operator("QLinearWhere", domain=MICROSOFT)
def where(condition: Tensor, *operands: Tensor) -> Tensor:
    return quantize(
        ops.where(condition, dequantize(*operands[:3]), dequantize(*operands[3:6])), *operands[6:]
    )


@operator("QLinearConv", domain=MICROSOFT)
def conv(x: Tensor, *operands: Tensor, channels_last: int = 0, **attributes: Any) -> Tensor:
    return _channels_first(
        x, channels_last, lambda x: quantization.quantized_conv(x, *operands, **attributes)
    )


@operator("QGemm", domain=MICROSOFT)
def gemm(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    c: Tensor | None = None,
    scale: Tensor | None = None,
    zero: Tensor | None = None,
    *,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    sums = plus(matmul_integer(transposed(a, transA), transposed(b, transB), a_zero, b_zero), c)
    factor = scalar(a_scale) * alpha * b_scale
    if scale is None:
        return sums.astype(FLOAT32) * factor
    return quantization.requantized(sums, factor / scalar(scale), zero or ops.constant(a.builder, 0, a.dtype))


@operator("MatMulIntegerToFloat", domain=MICROSOFT)
def matmul_to_float(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero: Tensor | None = None,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    y = matmul_integer(a, b, a_zero, b_zero).astype(FLOAT32) * (wide(a_scale) * wide(b_scale))
    return plus(y.astype(a_scale.dtype), bias)


@operator("DynamicQuantizeMatMul", domain=MICROSOFT)
def dynamic_matmul(
    a: Tensor, b: Tensor, b_scale: Tensor, b_zero: Tensor | None = None, bias: Tensor | None = None
) -> Tensor:
    codes, scale, zero = quantize_dynamically(a)
    return matmul_to_float(codes, b, scale, b_scale, zero, b_zero, bias)


@operator("QAttention", domain=MICROSOFT)
def attention(
    x: Tensor,
    w: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    mask: Tensor | None = None,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    past: Tensor | None = None,
    **attributes: Any,
) -> list[Tensor]:
    return self_attention(
        matmul_to_float(x, w, x_scale, w_scale, x_zero, w_zero, bias), mask, past, None, **attributes
    )


@operator("DynamicQuantizeLSTM", domain=MICROSOFT)
def dynamic_lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None,
    lengths: Tensor | None,
    initial_h: Tensor | None,
    initial_c: Tensor | None,
    peepholes: Tensor | None,
    w_scale: Tensor,
    w_zero: Tensor,
    r_scale: Tensor,
    r_zero: Tensor,
    **attributes: Any,
) -> list[Tensor]:
    def product(weights: Tensor, scale: Tensor, zero: Tensor) -> Product:
        return lambda way, x: dynamic_matmul(x, weights[way], scale[way], zero[way])

    products = product(w, w_scale, w_zero), product(r, r_scale, r_zero)
    return long_short_term(
        x, *products, r.shape[1], bias, lengths, [initial_h, initial_c], peepholes, **attributes
    )
