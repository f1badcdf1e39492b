"""Passes NumPy arrays to a model and back, in a few microseconds and with no copies."""

from collections.abc import Generator, Mapping
from ctypes import addressof, byref, c_char
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aotc.bundle import abi
from aotc.bundle.abi import POINTER, TENSOR, TENSOR_BYTES, TENSOR_OF_RANK
from aotc.bundle.context import Context
from aotc.bundle.dtypes import TYPES, is_exact
from aotc.errors import Error
from aotc.signature import MAX_RANK, Signature

Array = NDArray[Any]


class Call:
    """The C arguments of a run, for one thread at a time.

    The model writes straight into the arrays that `run` returns. While the inputs keep their shapes, those
    are made beforehand, in the shapes of last time. Otherwise the runtime calls back for them.
    """

    def __init__(self, context: Context, signature: Signature) -> None:
        self._context = context
        self._inputs = [
            (index * TENSOR_BYTES, spec.name, spec.dtype, TYPES[spec.dtype].numpy)
            for index, spec in enumerate(signature.inputs)
        ]
        self._output_types = [TYPES[spec.dtype].numpy for spec in signature.outputs]
        self._input_structs = (c_char * (TENSOR_BYTES * len(signature.inputs)))()
        self._output_structs = (c_char * (TENSOR_BYTES * len(signature.outputs)))()
        self._input_shapes: list[tuple[int, ...]] | None = None
        self._expected: list[tuple[int, tuple[int, ...], np.dtype[Any]]] = []  # offset, shape and type
        self._results: list[Any] = []
        self._failures: list[BaseException] = []

        allocator = _allocator(self._output_structs, self._output_types, self._results, self._failures)
        next(allocator)
        self.options = abi.RunOptions(allocate=abi.Allocate(allocator.send))
        self._arguments = (
            context.handle,
            byref(self._input_structs),
            byref(self._output_structs),
            byref(self.options),
        )

    def run(self, feeds: Mapping[str, Any]) -> list[Array]:
        arrays, shapes = [], []  # `arrays` keeps converted inputs alive
        for offset, name, number, dtype in self._inputs:
            array = feeds[name]
            if type(array) is not np.ndarray or array.dtype is not dtype or array.ndim > MAX_RANK:
                array = _convert(name, array, dtype)
            flags = array.flags
            if not (flags.c_contiguous and flags.aligned):
                array = array.copy()
            shape = array.shape
            rank = len(shape)
            TENSOR_OF_RANK[rank].pack_into(
                self._input_structs, offset, _address(array), array.nbytes, number, rank, *shape
            )
            arrays.append(array)
            shapes.append(shape)

        structs, results = self._output_structs, self._results
        if shapes == self._input_shapes:
            for offset, shape, dtype in self._expected:
                array = np.empty(shape, dtype)
                POINTER.pack_into(structs, offset, _address(array))
                results.append(array)
            before = structs.raw
        else:
            structs.raw = bytes(len(structs))
            results += [None] * len(self._output_types)
            before = None

        status = self._context.run_with(*self._arguments)
        outputs = results.copy()
        results.clear()
        if status or self._failures:
            self._input_shapes = None
            raise self._failures.pop() if self._failures else self._context.error()
        if structs.raw != before:
            self._learn_shapes(outputs)
            self._input_shapes = shapes
        return outputs

    def _learn_shapes(self, outputs: list[Array]) -> None:
        self._expected = []
        for index, dtype in enumerate(self._output_types):
            _, nbytes, _, rank, *sizes = TENSOR.unpack_from(self._output_structs, index * TENSOR_BYTES)
            shape = tuple(sizes[:rank])
            if outputs[index].shape != shape:  # it depends on the inputs' values, and came out smaller
                outputs[index] = outputs[index].reshape(-1)[: nbytes // dtype.itemsize].reshape(shape).copy()
            self._expected.append((index * TENSOR_BYTES, shape, dtype))


def _allocator(
    structs: Any, dtypes: list[np.dtype[Any]], results: list[Any], failures: list[BaseException]
) -> Generator[None, int, None]:
    """`aotc_run_options.allocate`.

    A generator, since it resumes inside its `try`. In a function, a Ctrl-C that came during the run would be
    raised before the first line, where ctypes would swallow it.
    """
    while True:
        try:
            offset = (yield) - addressof(structs)
            _, _, _, rank, *sizes = TENSOR.unpack_from(structs, offset)
            index = offset // TENSOR_BYTES
            results[index] = np.empty(sizes[:rank], dtypes[index])
            POINTER.pack_into(structs, offset, _address(results[index]))
        except GeneratorExit:
            return
        except MemoryError as error:
            failures.append(Error(f"out of memory: {error}"))
        except BaseException as error:
            failures.append(error)


def _address(array: Any) -> int:
    try:
        return addressof(c_char.from_buffer(array))  # four times as fast as the other way
    except (TypeError, ValueError, BufferError):  # read-only, empty, or of an ml_dtypes type
        return int(array.ctypes.data)


def _convert(name: str, value: object, dtype: np.dtype[Any]) -> Array:
    """Python's numbers and lists take the model's type; an array has to have it already."""
    typed = hasattr(value, "__array__")
    try:
        array = np.asarray(value)
        if not typed and array.dtype.kind not in "biufc":
            raise TypeError(f"it is a {type(value).__name__}")
        if not typed:
            given, array = array, np.asarray(value, dtype)
            if is_exact(dtype) and not np.array_equal(given, array):
                raise ValueError("its values would change")
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise Error(f'input "{name}" cannot be made an array of {dtype}: {error}') from None
    if array.dtype.newbyteorder("=") != dtype and array.dtype != dtype:
        raise Error(
            f'input "{name}" has type {array.dtype}, but the model takes {dtype}\n'
            f'  Convert it with .astype("{dtype}").'
        )
    if array.ndim > MAX_RANK:
        raise Error(f'input "{name}" has rank {array.ndim}, outside 0 to {MAX_RANK}')
    return array.astype(dtype, copy=False)
