"""Recognizes a softmax among reductions, so that attention can compute it a tile of keys at a time."""

from dataclasses import dataclass

from aotc.ir import Tensor, dtypes
from aotc.ir import primitives as prim
from aotc.passes.groups import Group


@dataclass(frozen=True)
class Softmax:
    logits: Tensor
    zeroes_nan: bool  # as PyTorch does, for rows that are wholly masked


def match_softmax(group: Group) -> Softmax | None:
    """Fusion has already made sure that each reduction's result goes back along its own row."""
    if [anchor.op.kind for anchor in group.anchors if isinstance(anchor.op, prim.Reduce)] != ["max", "add"]:
        return None
    peak, total = group.anchors
    [logits], [terms] = peak.inputs, total.inputs
    match _call(terms):
        case "exp", exponent:
            match _call(exponent):
                case "sub", x, spread if x is logits and _source(spread) is peak:
                    weights = _without_casts(group.output)
                    unguarded = _without_nan_guard(weights)
                    if _is_quotient(_without_casts(unguarded), terms, total):
                        return Softmax(logits, unguarded is not weights)
    return None


def _is_quotient(x: Tensor, terms: Tensor, total: Tensor) -> bool:
    match _call(x):
        case "div", a, b:
            return a is terms and _source(b) is total
        case "mul", a, b if terms in (a, b):
            match _call(_source(b if a is terms else a)):
                case "div", one, divisor:
                    return _is_number(one, 1) and divisor is total
    return False


def _without_nan_guard(x: Tensor) -> Tensor:
    match _call(x):
        case "where", is_nan, zero, Tensor() as value if _is_number(zero, 0):
            match _call(is_nan):
                case "not", is_number if _call(is_number) == ("eq", value, value):
                    return value
    return x


def _without_casts(x: Tensor) -> Tensor:
    """Weights that are never stored need not be rounded to 16 bits."""
    is_cast = x.op == prim.Elementwise("cast") and dtypes.is_float(x.dtype) and x.dtype.itemsize > 1
    return _without_casts(x.inputs[0]) if is_cast else x


def _call(x: Tensor) -> tuple[str, *tuple[Tensor, ...]]:
    return (x.op.function, *x.inputs) if isinstance(x.op, prim.Elementwise) else ("",)


def _source(x: Tensor) -> Tensor:
    return x.inputs[0] if isinstance(x.op, prim.View) and x.op.valid == 1 else x


def _is_number(x: Tensor, number: float) -> bool:
    op = _source(x).op
    return isinstance(op, prim.Constant) and bool((op.array == number).all())
