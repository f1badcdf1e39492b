"""Makes up inputs that a model accepts."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aotc.bundle.dtypes import TYPES, is_exact
from aotc.errors import Error
from aotc.signature import Example, Signature, TensorSpec

_LARGEST_SETTING = 8  # a float input up to this size is more likely a rate or a scale than data


def made_up_inputs(
    signature: Signature,
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
) -> dict[str, NDArray[Any]]:
    """The same each time. `dims` and `shapes` replace the sizes of the signature's examples."""
    dims, shapes = dims or {}, shapes or {}
    axes = dict.fromkeys(
        size for spec in signature.inputs for size in spec.shape or () if isinstance(size, str)
    )
    _check_known("open dimension", dims, list(axes))
    _check_known("input", shapes, [spec.name for spec in signature.inputs])
    random = np.random.default_rng(0)
    return {
        spec.name: _values(random, spec, example, shapes.get(spec.name, _resized(spec, example, dims)))
        for spec, example in zip(signature.inputs, signature.examples, strict=True)
    }


def _check_known(kind: str, given: Mapping[str, object], known: list[str]) -> None:
    for name in given:
        if name not in known:
            raise Error(f'the bundle has no {kind} "{name}"\n  It has: {", ".join(known) or "none"}.')


def _resized(spec: TensorSpec, example: Example, dims: Mapping[str, int]) -> Sequence[int]:
    axes = spec.shape or (None,) * len(example.shape)
    return [
        dims.get(a, size) if isinstance(a, str) else size for a, size in zip(axes, example.shape, strict=True)
    ]


def _values(
    random: np.random.Generator, spec: TensorSpec, example: Example, shape: Sequence[int]
) -> NDArray[Any]:
    dtype = TYPES[spec.dtype].numpy
    if is_exact(dtype):
        return np.asarray(random.integers(example.low, example.high, shape, endpoint=True)).astype(dtype)
    if math.prod(shape) <= _LARGEST_SETTING:
        return np.asarray(random.uniform(0.5, 1.0, shape)).astype(dtype)
    return random.standard_normal(shape, np.float32).astype(dtype)
