"""What an operator's Python function computes with: tensors whose arithmetic is recorded, not done."""

from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

import numpy as np

from aotc.custom import arithmetic
from aotc.custom.arithmetic import Typed
from aotc.errors import Error
from aotc.ir import Builder, Tensor, dtypes, ops
from aotc.ir.dtypes import BOOL, FLOAT32, INT64, DType
from aotc.ir.indexing import Shape
from aotc.ir.symbolic import Dim, Expr

# NumPy's names, where they differ from those in `arithmetic.FUNCTIONS`.
# fmt: off
_UFUNCS = {
    "subtract": "sub", "multiply": "mul", "divide": "truediv", "floor_divide": "floordiv", "remainder": "mod",
    "power": "pow", "negative": "neg", "absolute": "abs", "maximum": "max", "minimum": "min", "rint": "round",
    "less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge", "equal": "eq",
    "not_equal": "ne", "bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor", "left_shift": "lshift",
    "right_shift": "rshift", "arcsin": "asin", "arccos": "acos", "arctan": "atan", "arcsinh": "asinh",
    "arccosh": "acosh", "arctanh": "atanh",
}
# fmt: on


class Traced(np.lib.mixins.NDArrayOperatorsMixin):
    """A tensor with NumPy's operators, ufuncs and commonest methods."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor
        self.dtype: DType = tensor.dtype
        self.shape: Shape = tensor.shape
        self.ndim = tensor.rank

    def __repr__(self) -> str:
        return f"<tensor {self.dtype.name}{list(self.shape)}>"

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        name = _UFUNCS.get(ufunc.__name__, ufunc.__name__)
        if name == "square":
            name, inputs = "mul", inputs * 2
        options.pop("out", None)  # that of `x += y`, which gives a new tensor
        if name not in arithmetic.FUNCTIONS or method != "__call__" or options:
            raise Error(f"numpy.{ufunc.__name__} is not supported here\n  aotc.ops has every ONNX operator.")
        return Traced(arithmetic.apply(name, *(typed(self.tensor.builder, x) for x in inputs)).tensor)

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
        if function is np.where and len(inputs) == 3:
            return Traced(
                arithmetic.settled(arithmetic.select(*(typed(self.tensor.builder, x) for x in inputs)))
            )
        if inputs and inputs[0] is self and callable(method := getattr(self, function.__name__, None)):
            return method(*inputs[1:], **options)
        raise Error(f"numpy.{function.__name__} is not supported here\n  aotc.ops has every ONNX operator.")

    def __bool__(self) -> NoReturn:
        raise Error("a tensor's values are not known when the operator is built\n  Choose with numpy.where.")

    def __len__(self) -> int:
        if not self.shape or not isinstance(count := self.shape[0], int):
            raise Error("len and loops need an axis of fixed size\n  Use shape[0], or fix it with --dim.")
        return count

    def __iter__(self) -> Iterator["Traced"]:
        return (self[position] for position in range(len(self)))

    def __getitem__(self, key: Any) -> "Traced":
        if isinstance(key, Traced) and dtypes.is_integer(key.dtype):
            return Traced(ops.take(self.tensor, key.tensor))
        items = key if isinstance(key, tuple) else (key,)
        if not all(item is None or item is ... or isinstance(item, int | Expr | slice) for item in items):
            raise Error(
                "a subscript takes numbers and slices, or one tensor of integers\n  Use index notation."
            )
        return Traced(self.tensor[key])

    @property
    def T(self) -> "Traced":
        return self.transpose()

    def astype(self, dtype: Any) -> "Traced":
        return Traced(self.tensor.astype(np.dtype(dtype)))

    def reshape(self, *shape: Any) -> "Traced":
        return Traced(self.tensor.reshape(*_spread(shape)))

    def transpose(self, *axes: Any) -> "Traced":
        return Traced(self.tensor.transpose(*_spread(axes) or reversed(range(self.ndim))))

    def clip(self, low: Any, high: Any) -> Any:
        x: Any = self
        x = x if low is None else np.maximum(x, low)
        return x if high is None else np.minimum(x, high)

    def sum(self, axis: ops.Axes = None, *, keepdims: bool = False) -> "Traced":
        is_count = not dtypes.is_float(self.dtype) and self.dtype.itemsize < 8
        return Traced(self.tensor.astype(INT64 if is_count else self.dtype).sum(axis, keepdims))

    def mean(self, axis: ops.Axes = None, *, keepdims: bool = False) -> "Traced":
        return Traced(
            self.tensor.astype(arithmetic.common_type([Typed(self.tensor)], FLOAT32)).mean(axis, keepdims)
        )

    def max(self, axis: ops.Axes = None, *, keepdims: bool = False) -> "Traced":
        return Traced(self.tensor.max(axis, keepdims))

    def min(self, axis: ops.Axes = None, *, keepdims: bool = False) -> "Traced":
        return Traced(self.tensor.min(axis, keepdims))


def _spread(items: tuple[Any, ...]) -> tuple[Any, ...]:
    """Both `f(1, 2)` and `f((1, 2))`."""
    return tuple(items[0]) if len(items) == 1 and isinstance(items[0], list | tuple) else items


def typed(builder: Builder, value: Any) -> Typed:
    """Of a traced tensor, a number, a size, a list or an array."""
    if isinstance(value, Traced):
        return Typed(value.tensor)
    if isinstance(value, int | float | Expr):
        return arithmetic.number(builder, value if isinstance(value, int | Expr) else float(value))
    if isinstance(value, list | tuple) and any(isinstance(item, Expr) for item in value):
        sizes: list[Dim] = list(value)
        return Typed(ops.from_dims(builder, sizes))
    array = np.array(value)
    if not (array.dtype == BOOL or dtypes.is_integer(array.dtype) or dtypes.is_float(array.dtype)):
        raise Error(f"a {type(value).__name__} stands where a tensor is needed")
    is_weak = isinstance(value, list | tuple)
    return Typed(ops.constant(builder, array, INT64 if is_weak and not array.size else None), is_weak)


def builder_of(operands: Iterable[Any]) -> Builder | None:
    return next((x.tensor.builder for x in operands if isinstance(x, Traced)), None)
