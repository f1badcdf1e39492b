"""Activation functions."""

import math

from aotc.frontend.arguments import one_of
from aotc.frontend.precision import real, widened
from aotc.frontend.registry import inline, operator
from aotc.ir import Tensor, ops

inline("GeGLU", "SwiGLU")


@operator("Relu")
def relu(x: Tensor) -> Tensor:
    return ops.maximum(x, 0)


@operator("LeakyRelu")
@widened
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return ops.where(x < 0, x * alpha, x)


@operator("PRelu")
def parametric_relu(x: Tensor, slope: Tensor) -> Tensor:
    return ops.where(x < 0, x * slope, x)


@operator("ThresholdedRelu")
@widened
def thresholded_relu(x: Tensor, *, alpha: float = 1) -> Tensor:
    return ops.where(x > alpha, x, 0)


@operator("Shrink")
def shrink(x: Tensor, *, bias: float = 0, lambd: float = 0.5) -> Tensor:
    """ONNX's own expansion rounds both attributes to the type of `x`, unlike its text and both runtimes."""
    y = real(x)
    return ops.where(y < -lambd, y + bias, ops.where(y > lambd, y - bias, 0)).astype(x.dtype)


@operator("Elu")
@widened
def elu(x: Tensor, *, alpha: float = 1) -> Tensor:
    return ops.where(x < 0, alpha * ops.expm1(x), x)


@operator("Celu")
@widened
def celu(x: Tensor, *, alpha: float = 1) -> Tensor:
    return ops.where(x < 0, alpha * ops.expm1(x / alpha), x)


@operator("Selu")
@widened
def selu(x: Tensor, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323) -> Tensor:
    return gamma * elu(x, alpha=alpha)


@operator("HardSigmoid")
@widened
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return ops.clip(x * alpha + beta, 0, 1)


@operator("HardSwish")
@widened
def hard_swish(x: Tensor) -> Tensor:
    return x * hard_sigmoid(x, alpha=1 / 6)


@operator("Swish")
@widened
def swish(x: Tensor, *, alpha: float = 1) -> Tensor:
    return x * ops.sigmoid(x * alpha)


@operator("Softplus")
@widened
def softplus(x: Tensor) -> Tensor:
    return relu(x) + ops.log1p(ops.exp(-abs(x)))


@operator("Softsign")
@widened
def softsign(x: Tensor) -> Tensor:
    return x / (1 + abs(x))


@operator("Mish")
@widened
def mish(x: Tensor) -> Tensor:
    return x * ops.tanh(softplus(x))


@operator("Gelu")
@widened
def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    one_of("approximate", approximate, ("none", "tanh"))
    if approximate == "tanh":  # as a sigmoid, since 1 + tanh cancels for negative values
        return x * ops.sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * (x * x * x)))
    return x * 0.5 * (1 + ops.erf(x * math.sqrt(0.5)))
