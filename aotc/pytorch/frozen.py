"""The arguments that a bundle has built in, and a check that they still hold what they held."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from aotc.pytorch.tensors import as_array, memory_order

_SAMPLE_BYTES = 64  # a cache line


class Frozen:
    """PyTorch counts a tensor's changes, but not those made through `.data` or NumPy. A sample of its bytes
    shows those, unless they touch only other parts of it."""

    def __init__(self, args: Sequence[Any], tensors: Sequence[int], floats: Sequence[int]) -> None:
        self.values = {at: args[at].detach() for at in tensors} | {at: args[at].item() for at in floats}
        self._tensors, self._floats = tensors, floats
        self._counted = [at for at in tensors if not args[at].is_inference()]
        self._samples = [_sample(self.values[at]) for at in tensors]
        self._state = self._read(args)
        self._own_states = {at: self._read_one(args, at) for at in self.values}

    def changed(self, args: Sequence[Any]) -> list[int]:
        if self._read(args) == self._state:
            return []
        return [at for at, state in self._own_states.items() if self._read_one(args, at) != state]

    def identity(self) -> Iterator[str | bytes]:
        for at, value in self.values.items():
            if isinstance(value, torch.Tensor):
                yield f"{at} {value.dtype} {value.shape}"
                yield hashlib.sha256(
                    np.ascontiguousarray(as_array(value)).reshape(-1).view(np.uint8).data
                ).digest()
            else:
                yield f"{at} {value!r}"

    def _read(self, args: Sequence[Any]) -> object:
        return (
            [args[at].data_ptr() for at in self._tensors],
            [args[at]._version for at in self._counted],
            [repr(args[at].item()) for at in self._floats],
            b"".join(self._samples),
        )

    def _read_one(self, args: Sequence[Any], at: int) -> object:
        if at in self._floats:
            return repr(args[at].item())
        return args[at].data_ptr(), at in self._counted and args[at]._version, bytes(_sample(args[at]))


def _sample(tensor: torch.Tensor) -> memoryview:
    """A live view of some bytes from the middle."""
    order = memory_order(tensor)
    dense = tensor.permute(order) if order else tensor
    while not dense.is_contiguous():
        dense = dense[len(dense) // 2]
    data = as_array(dense).reshape(-1).view(np.uint8)
    start = max(data.size - _SAMPLE_BYTES, 0) // 2
    return data[start : start + _SAMPLE_BYTES].data
