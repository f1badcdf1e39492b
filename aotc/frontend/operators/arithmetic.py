"""Elementwise arithmetic, comparisons and logic."""

from functools import reduce

from aotc.frontend.arguments import dtype_of
from aotc.frontend.registry import operator
from aotc.ir import Tensor, ops

_AS_PRIMITIVES = {
    "Add": "add",
    "Div": "div",
    "Equal": "eq",
    "Erf": "erf",
    "Exp": "exp",
    "Mul": "mul",
    "Neg": "neg",
    "Sigmoid": "sigmoid",
    "Sqrt": "sqrt",
    "Sub": "sub",
    "Tanh": "tanh",
    "Where": "where",
}


def _define(name: str, function: str) -> None:
    operator(name)(lambda *operands: ops.apply(function, *operands))


for _name, _function in _AS_PRIMITIVES.items():
    _define(_name, _function)


@operator("Sum")
def sum_(*terms: Tensor) -> Tensor:
    return reduce(Tensor.__add__, terms)


@operator("Pow")
def power(x: Tensor, exponent: Tensor) -> Tensor:
    return ops.apply("pow", x, exponent.astype(x.dtype))


@operator("Relu")
def relu(x: Tensor) -> Tensor:
    return ops.maximum(x, 0)


@operator("Cast")
def cast(x: Tensor, *, to: int) -> Tensor:
    return x.astype(dtype_of(to))
