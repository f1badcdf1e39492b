"""Runs the products of a QDQ model on integers.

Such a model spells each as DequantizeLinear, a float operator and QuantizeLinear. The import remembers the
codes that a float tensor stands for, and a product of two such tensors takes the codes instead.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from aotc.frontend.arguments import is_zero
from aotc.frontend.operators import quantization
from aotc.frontend.operators.products import transposed
from aotc.frontend.values import Value
from aotc.ir import Tensor, evaluate, ops
from aotc.ir.dtypes import FLOAT32, INT8, INT32, UINT8


@dataclass(frozen=True)
class Coded:
    """`(codes - zero) * scale`. The last two are scalars, or vectors along `axis`."""

    codes: Tensor
    scale: Tensor
    zero: Tensor | None
    axis: int | None

    def is_bytes(self, axis: int | None = None) -> bool:
        """Whether the codes have 8 bits, and the scale varies along no axis but the one given."""
        return self.codes.dtype in (INT8, UINT8) and self.axis in (None, axis)

    def spread(self, vector: Tensor) -> Tensor:
        return quantization.spread(vector, self.codes, self.axis or 0)


class IntegerProducts:
    def __init__(self) -> None:
        self._known: dict[Value, Coded] = {}

    def result(
        self, kind: str, inputs: Sequence[Value], attributes: Mapping[str, Any], plain: Callable[..., Any]
    ) -> Any:
        """What a node gives. `plain` is its operator's own definition."""
        rules: dict[str, Callable[..., Tensor | None]] = {
            "Conv": self._conv,
            "Gemm": self._gemm,
            "MatMul": self._gemm,
            "QuantizeLinear": self._quantize,
        }
        applies = kind in rules and inputs and inputs[0] in self._known
        y = (applies and rules[kind](*inputs, **attributes)) or plain(*inputs, **attributes)
        if kind == "DequantizeLinear" and y.dtype == FLOAT32:
            self._note(y, *inputs, **attributes)  # type: ignore[arg-type]
        return y

    def _note(
        self,
        y: Tensor,
        codes: Tensor,
        scale: Tensor,
        zero: Tensor | None = None,
        *,
        axis: int = 1,
        **rest: int,
    ) -> None:
        if scale.dtype == FLOAT32 and not rest.get("block_size") and (not zero or zero.size == scale.size):
            shape, along = (
                ((), None) if scale.size == 1 else ((scale.size,), ops.normalize_axis(axis, y.rank))
            )
            self._known[y] = Coded(codes, scale.reshape(*shape), zero and zero.reshape(*shape), along)

    def _conv(self, x: Tensor, w: Tensor, bias: Tensor | None = None, **attributes: Any) -> Tensor | None:
        a, b = self._known[x], self._known.get(w)
        if not (b and a.is_bytes() and b.is_bytes(0)):
            return None
        sums = quantization.conv_integer(a.codes, b.codes, a.zero, b.zero, **attributes)
        return self._scaled(Coded(sums, a.scale * b.scale, None, 1), bias)

    def _gemm(
        self,
        left: Tensor,
        right: Tensor,
        bias: Tensor | None = None,
        *,
        alpha: float = 1,
        beta: float = 1,
        transA: int = 0,
        transB: int = 0,
    ) -> Tensor | None:
        a, b = self._known[left], self._known.get(right)
        if not (b and a.is_bytes() and b.is_bytes(0 if transB else right.rank - 1) and right.rank > 1):
            return None
        sums = quantization.matmul_integer(
            transposed(a.codes, transA), transposed(b.codes, transB), a.zero, b.zero
        )
        product = Coded(sums, a.scale * b.scale * alpha, None, sums.rank - 1)
        if bias and (beta != 1 or bias.shape != sums.shape[-1:]):
            y = self._scaled(product, None)
            return y + ops.broadcast_to(bias * beta, y.shape) if beta else y
        return self._scaled(product, bias)

    def _scaled(self, product: Coded, bias: Tensor | None) -> Tensor:
        """The float value of a product, with its bias added to the integer sums if it has their scale."""
        coded = self._known.get(bias)
        if coded and coded.codes.dtype == INT32 and _same(coded.scale, product.scale) and _is_centered(coded):
            product, bias = replace(product, codes=product.codes + product.spread(coded.codes)), None
        y = product.codes.astype(FLOAT32) * product.spread(product.scale)
        if bias:
            return y + product.spread(bias)
        self._known[y] = product
        return y

    def _quantize(self, x: Tensor, scale: Tensor, zero: Tensor | None = None, **_: int) -> Tensor | None:
        coded = self._known[x]
        if not (zero and zero.dtype in (INT8, UINT8) and scale.size == 1 and scale.dtype == FLOAT32):
            return None
        if coded.codes.dtype == INT32 and _is_centered(coded):
            return quantization.requantized(coded.codes, coded.spread(coded.scale / scale.reshape()), zero)
        return None


def _is_centered(x: Coded) -> bool:
    return x.zero is None or is_zero(x.zero)


def _same(a: Tensor, b: Tensor) -> bool:
    """Whether two constants differ by no more than their rounding."""
    if not (a.is_constant and b.is_constant and (a.shape == b.shape or 1 in (a.size, b.size))):
        return False
    return bool(np.allclose(evaluate.constant_value(a), evaluate.constant_value(b), rtol=3e-7, atol=0))
