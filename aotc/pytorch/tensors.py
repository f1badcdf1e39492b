"""Tensors as arrays and back, sharing their memory."""

from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np
import torch

from aotc.bundle.call import Array

Order = tuple[int, ...] | None  # the axes from the outermost in memory; None if they are in order

_BITS = {1: torch.uint8, 2: torch.int16}
# The types that NumPy lacks.
_NARROW = {
    getattr(torch, name): np.dtype(getattr(ml_dtypes, name))
    for name in ("bfloat16", "float8_e4m3fn", "float8_e5m2")
}
_BY_NUMPY = {dtype: own for own, dtype in _NARROW.items()}


def as_array(tensor: torch.Tensor) -> Array:
    array: Array
    if narrow := _NARROW.get(tensor.dtype):
        array = tensor.detach().view(_BITS[narrow.itemsize]).numpy().view(narrow)
    else:
        array = tensor.numpy(force=True)
    return array


def as_tensor(array: Array) -> torch.Tensor:
    if narrow := _BY_NUMPY.get(array.dtype):
        return torch.from_numpy(array.view(f"u{array.itemsize}")).view(narrow)
    return torch.from_numpy(array)


def memory_order(tensor: torch.Tensor) -> Order:
    """Of a real tensor, or of a traced one at its example's sizes."""
    sizes, strides = [list(map(_example, part)) for part in (tensor.shape, tensor.stride())]
    if None in (*sizes, *strides):
        return None
    spread = [stride for size, stride in zip(sizes, strides, strict=True) if size > 1]
    if 0 in spread or spread == sorted(spread, reverse=True):
        return None
    return tuple(sorted(range(len(sizes)), key=lambda axis: -strides[axis]))


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def _example(size: Any) -> Any:
    return size.node.hint if isinstance(size, torch.SymInt) else size
