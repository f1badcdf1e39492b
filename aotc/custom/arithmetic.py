"""Arithmetic as users expect it: types are promoted, `/` is exact, and `//` and `%` round down."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from aotc.frontend.operators import activations
from aotc.frontend.operators import arithmetic as builtin
from aotc.frontend.registry import find
from aotc.ir import Builder, Tensor, dtypes, ops
from aotc.ir.dtypes import BOOL, FLOAT32, FLOAT64, INT64, DType
from aotc.ir.shapes import InvalidGraph
from aotc.ir.simplify import scalar
from aotc.ir.symbolic import Dim, Expr


@dataclass(frozen=True)
class Typed:
    """A weak tensor was made of plain numbers, sizes and indices alone, and takes the type that it meets."""

    tensor: Tensor
    is_weak: bool = False


@dataclass(frozen=True)
class Function:
    compute: Callable[..., Tensor]
    arity: int = 1
    least: DType = BOOL  # operands of a lower kind are raised to this one's


def _standard(name: str) -> Callable[..., Tensor]:
    operator = find("", name, opset=1 << 30)
    assert operator
    return operator.define


def _floor_divide(a: Tensor, b: Tensor) -> Tensor:
    quotient = (a - builtin.modulo(a, b)) / b
    return ops.rint(quotient) if dtypes.is_float(a.dtype) else quotient


def _bitwise(function: str, *operands: Tensor) -> Tensor:
    if dtypes.is_float(operands[0].dtype):
        raise InvalidGraph(f"a bitwise operation takes integers or booleans, not {operands[0].dtype.name}")
    return ops.apply(function, *operands)


_REAL = """Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp Expm1 IsInf IsNaN Log Log1p Sigmoid Sin Sinh
Softplus Sqrt Tan Tanh"""
# What the index notation calls by name.
NAMED = {
    **{name.lower(): Function(_standard(name), least=FLOAT32) for name in _REAL.split()},
    **{name.lower(): Function(_standard(name), least=INT64) for name in ("Abs", "Relu", "Sign")},
    **{name.lower(): Function(_standard(name)) for name in ("Ceil", "Floor", "Round")},
    "gelu": Function(activations.gelu, least=FLOAT32),
    "max": Function(ops.maximum, 2),
    "min": Function(ops.minimum, 2),
    "pow": Function(builtin.power, 2, INT64),
}
# The others have the names of Python's `operator` module.
FUNCTIONS = {
    **NAMED,
    **{name: Function(partial(ops.apply, name), 2, INT64) for name in ("add", "sub")},
    **{name: Function(getattr(Tensor, f"__{name}__"), 2) for name in ("lt", "le", "gt", "ge")},
    **{name: Function(partial(_bitwise, name), 2) for name in ("and", "or", "xor")},
    "mul": Function(lambda a, b: a & b if a.dtype == BOOL else a * b, 2),
    "truediv": Function(Tensor.__truediv__, 2, FLOAT32),
    "floordiv": Function(_floor_divide, 2, INT64),
    "mod": Function(builtin.modulo, 2, INT64),
    "lshift": Function(partial(_bitwise, "shl"), 2, INT64),
    "rshift": Function(partial(_bitwise, "shr"), 2, INT64),
    "matmul": Function(lambda a, b: (a @ b).astype(a.dtype), 2, INT64),
    "eq": Function(Tensor.equals, 2),
    "ne": Function(lambda a, b: ~a.equals(b), 2),
    "neg": Function(Tensor.__neg__, least=INT64),
    "invert": Function(partial(_bitwise, "not")),
}


def number(builder: Builder, value: Dim | float) -> Typed:
    dtype = BOOL if isinstance(value, bool) else INT64 if isinstance(value, int | Expr) else FLOAT64
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise InvalidGraph(f"{value} does not fit 64 bits")
    return Typed(ops.lift(builder, value, dtype), is_weak=True)


def apply(name: str, *operands: Typed) -> Typed:
    function = FUNCTIONS[name]
    dtype = common_type(operands, function.least)
    result = function.compute(*(x.tensor.astype(dtype) for x in operands))
    return Typed(result, all(x.is_weak for x in operands))


def select(condition: Typed, a: Typed, b: Typed) -> Typed:
    dtype = common_type([a, b])
    chosen = ops.where(condition.tensor.astype(BOOL), a.tensor.astype(dtype), b.tensor.astype(dtype))
    return Typed(chosen, a.is_weak and b.is_weak)


def settled(x: Typed) -> Tensor:
    """The tensor, in the type that it has when it meets no other."""
    is_open = x.is_weak and dtypes.is_float(x.tensor.dtype)
    return x.tensor.astype(FLOAT32) if is_open else x.tensor


def common_type(operands: Sequence[Typed], least: DType = BOOL) -> DType:
    """Of the highest kind among bool, integer and float, the widest type, as in PyTorch."""
    kind = max(map(_kind, [least, *(x.tensor.dtype for x in operands)]))
    highest = [x for x in operands if _kind(x.tensor.dtype) == kind]
    if strong := [x.tensor.dtype for x in highest if not x.is_weak]:
        dtype = reduce(_wider, strong)
        fits = not dtypes.is_integer(dtype) or all(_fits(x.tensor, dtype) for x in highest if x.is_weak)
        return dtype if fits else _wider(dtype, INT64)
    if kind < _kind(FLOAT32):
        return INT64 if kind else BOOL
    # Weak values may yet meet float64, so they keep its precision where that is free or likely to count.
    is_folded = all(x.tensor.is_constant and x.tensor.size == 1 for x in operands)
    is_likely = any(x.dtype == FLOAT64 for x in operands[0].tensor.builder.outermost.inputs)
    return FLOAT64 if all(x.is_weak for x in operands) and (is_folded or is_likely) else FLOAT32


def _kind(dtype: DType) -> int:
    return 2 if dtypes.is_float(dtype) else int(dtypes.is_integer(dtype))


def _wider(a: DType, b: DType) -> DType:
    wider = a if a == b else np.promote_types(dtypes.arithmetic(a), dtypes.arithmetic(b))
    return wider if _kind(wider) == _kind(a) else INT64  # NumPy makes a float of int64 and uint64


def _fits(x: Tensor, dtype: DType) -> bool:
    low, high = dtypes.limits(dtype)
    value = scalar(x)
    return value is not None and bool(low <= value <= high)
