"""Tensors in a file that C reads in a few lines: each `aotc_tensor`, and then its elements."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from aotc.bundle.abi import TENSOR, TENSOR_BYTES, TENSOR_OF_RANK
from aotc.bundle.call import Array
from aotc.bundle.dtypes import NUMBERS, TYPES


def write(path: Path, arrays: Iterable[Array]) -> Path:
    with path.open("wb") as file:
        for x in arrays:
            header = TENSOR_OF_RANK[x.ndim].pack(0, x.nbytes, NUMBERS[x.dtype.name], x.ndim, *x.shape)
            file.write(header.ljust(TENSOR_BYTES, b"\0") + x.tobytes())
    return path


def read(path: Path) -> list[Array]:
    arrays = []
    with path.open("rb") as file:
        while header := file.read(TENSOR_BYTES):
            _, nbytes, dtype, rank, *shape = TENSOR.unpack_from(header)
            arrays.append(np.frombuffer(file.read(nbytes), TYPES[dtype].numpy).reshape(shape[:rank]))
    return arrays
