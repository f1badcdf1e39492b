"""Arrays on the command line, and in the files that it names."""

import ast
import sys
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aotc.bundle.dtypes import TYPES
from aotc.bundle.examples import made_up_inputs
from aotc.bundle.naming import format_shape
from aotc.cli.options import assignments
from aotc.errors import Error
from aotc.signature import Signature

Arrays = dict[str, NDArray[Any]]


def parse_constants(texts: list[str] | None) -> Arrays:
    return {name: _constant(name, value) for name, value in assignments("--const", texts, ".+", "sr=16000")}


def read_arrays(path: Path) -> Arrays:
    content = _read(path)
    if not isinstance(content, dict):
        raise Error(f"{path} holds one array, with no name\n  Write it with numpy.savez(file, NAME=array).")
    return content


def write_arrays(path: Path, arrays: Mapping[str, NDArray[Any]]) -> None:
    # Not numpy.savez, for which some names, such as "file", are its own arguments.
    try:
        with zipfile.ZipFile(path, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
    except OSError as error:
        raise Error(f"{path} cannot be written: {error.strerror}") from None


def choose_inputs(
    signature: Signature, given: Arrays | None, dims: Mapping[str, int], shapes: Mapping[str, Sequence[int]]
) -> Arrays:
    """The given inputs, or else made-up ones."""
    if given is None:
        feeds = made_up_inputs(signature, dims, shapes)
        sizes = ", ".join(f"{name} {format_shape(array.shape)}" for name, array in feeds.items())
        if feeds:
            print(f"Using made-up, seeded inputs ({sizes}); --inputs FILE.npz gives yours.", file=sys.stderr)
        return feeds
    feeds = dict(given)
    for spec in signature.inputs:
        # NumPy's files keep the types of ml_dtypes as plain bytes.
        dtype = TYPES[spec.dtype].numpy
        if spec.name in feeds and feeds[spec.name].dtype == np.dtype(f"V{dtype.itemsize}"):
            feeds[spec.name] = feeds[spec.name].view(dtype)
    return feeds


def _constant(name: str, text: str) -> NDArray[Any]:
    value: object
    if text.endswith(".npy"):
        value = _read(Path(text))
    else:
        try:
            value = np.array(ast.literal_eval(text.replace("true", "True").replace("false", "False")))
        except (SyntaxError, ValueError):
            value = None
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "biufc":
        raise Error(
            f'--const {name} cannot be "{text}"\n  Give a number, a list such as [1,2], or a .npy file.'
        )
    return value


def _read(path: Path) -> NDArray[Any] | Arrays:
    try:
        with path.open("rb") as file:
            content = np.load(file, allow_pickle=False)
            return content if isinstance(content, np.ndarray) else dict(content)
    except OSError as error:
        raise Error(f"{path} cannot be read: {error.strerror}") from None
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise Error(f"{path} is not a NumPy file of numeric arrays\n  Write it with numpy.savez.") from None
