"""Passes NumPy arrays to a model and back, in a microsecond or two and with no large copies."""

from collections.abc import Generator, Mapping, Sequence
from ctypes import addressof, byref, c_char
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import NDArray

from aotc.bundle import abi
from aotc.bundle.abi import POINTER, TENSOR, TENSOR_BYTES, TENSOR_OF_RANK
from aotc.bundle.context import Context
from aotc.bundle.dtypes import TYPES, is_exact
from aotc.errors import Error
from aotc.signature import MAX_RANK, Signature

Array = NDArray[Any]
_copy = ndarray.copy


# Copying an array up to this size takes less time than asking Python where it is.
_MOST_BYTES_TO_COPY = 8192
_CACHE_LINE = 64


class Call:
    """The C arguments of a run, for one thread at a time.

    At first the runtime calls back for each array that it is to write into. Once the inputs' shapes repeat,
    the call settles: the outputs' are taken to repeat too, and small tensors go through buffers of our own,
    so that the arguments need next to no rewriting.
    """

    def __init__(self, context: Context, signature: Signature) -> None:
        self._context, self._run_with = context, context.run_with
        self._inputs = [(spec.name, spec.dtype, TYPES[spec.dtype].numpy) for spec in signature.inputs]
        self._output_types = [TYPES[spec.dtype].numpy for spec in signature.outputs]
        self._input_structs = (c_char * (TENSOR_BYTES * len(signature.inputs)))()
        self._output_structs = (c_char * (TENSOR_BYTES * len(signature.outputs)))()
        self._last_shapes: list[tuple[int, ...]] | None = None
        self._allocated: dict[int, Array] = {}
        self._failures: list[BaseException] = []

        self._is_settled = False
        # For each input: its name, type and shape, our buffer for it if it is small, and its struct's offset.
        self._usual_inputs: list[tuple[str, np.dtype[Any], tuple[int, ...], Array | None, int]] = []
        self._output_buffers: list[Any] = []  # None for a large one, which is made for each run
        self._large_outputs: list[tuple[int, tuple[int, ...], np.dtype[Any]]] = []
        self._usual_structs = b""

        allocator = _allocator(self._output_structs, self._output_types, self._allocated, self._failures)
        next(allocator)
        self.options = abi.RunOptions(allocate=abi.Allocate(allocator.send))
        self._arguments = (
            context.handle,
            byref(self._input_structs),
            byref(self._output_structs),
            byref(self.options),
        )

    def run(self, feeds: Mapping[str, Any]) -> list[Array]:
        if not self._is_settled:
            return self._run_afresh(feeds)
        alive = []
        for name, dtype, shape, buffer, offset in self._usual_inputs:
            array = feeds[name]
            if type(array) is not ndarray or (array.dtype is not dtype and array.dtype != dtype):
                array = _convert(name, array, dtype)
            if array.shape != shape:
                return self._run_afresh(feeds)
            if buffer is not None:
                buffer[...] = array
            else:
                alive.append(array := _dense(array))
                POINTER.pack_into(self._input_structs, offset, _address(array))

        buffers, structs, usual = self._output_buffers, self._output_structs, self._usual_structs
        if self._large_outputs:
            buffers = buffers.copy()
            for index, shape, dtype in self._large_outputs:
                buffers[index] = array = np.empty(shape, dtype)
                POINTER.pack_into(structs, index * TENSOR_BYTES, _address(array))
            usual = structs.raw
        status = self._run_with(*self._arguments)
        if status or structs.raw != usual:
            return self._collect(status, buffers)
        if buffers is self._output_buffers:
            return list(map(_copy, buffers))
        return [x.copy() if x is own else x for x, own in zip(buffers, self._output_buffers, strict=True)]

    def _run_afresh(self, feeds: Mapping[str, Any]) -> list[Array]:
        self._is_settled = False
        inputs = []
        for index, (name, number, dtype) in enumerate(self._inputs):
            array = feeds[name]
            if type(array) is not ndarray or array.dtype != dtype or array.ndim > MAX_RANK:
                array = _convert(name, array, dtype)
            inputs.append(array := _dense(array))
            TENSOR_OF_RANK[array.ndim].pack_into(
                self._input_structs,
                index * TENSOR_BYTES,
                *(_address(array), array.nbytes, number, array.ndim, *array.shape),
            )
        self._output_structs.raw = bytes(len(self._output_structs))
        outputs = self._collect(self._run_with(*self._arguments), ())
        shapes = [array.shape for array in inputs]
        if shapes == self._last_shapes:
            self._settle(inputs, outputs)
        self._last_shapes = shapes
        return outputs

    def _collect(self, status: int, buffers: Sequence[Array]) -> list[Array]:
        """The outputs, where their shapes were not foreseen. Each is a new array, or starts its buffer."""
        self._is_settled = False
        allocated = self._allocated.copy()
        self._allocated.clear()
        if status or self._failures:
            raise self._failures.pop() if self._failures else self._context.error()
        for index, buffer in enumerate(buffers):
            if index not in allocated:
                _, nbytes, _, rank, *sizes = TENSOR.unpack_from(self._output_structs, index * TENSOR_BYTES)
                allocated[index] = (
                    buffer.reshape(-1)[: nbytes // buffer.itemsize].reshape(sizes[:rank]).copy()
                )
        return [allocated[index] for index in range(len(self._output_types))]

    def _settle(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        self._usual_inputs = [
            (name, dtype, x.shape, _stand_in(x, self._input_structs, index), index * TENSOR_BYTES)
            for index, ((name, _, dtype), x) in enumerate(zip(self._inputs, inputs, strict=True))
        ]
        self._output_buffers = [_stand_in(y, self._output_structs, index) for index, y in enumerate(outputs)]
        self._large_outputs = [
            (index, y.shape, y.dtype)
            for index, y in enumerate(outputs)
            if self._output_buffers[index] is None
        ]
        self._usual_structs = self._output_structs.raw
        self._is_settled = True


def _stand_in(array: Array, structs: Any, index: int) -> Array | None:
    """If the array is small, a buffer like it, at which struct number `index` then points."""
    if array.nbytes > _MOST_BYTES_TO_COPY:
        return None
    memory = np.empty(array.nbytes + _CACHE_LINE, np.uint8)
    skipped = -_address(memory) % _CACHE_LINE
    POINTER.pack_into(structs, index * TENSOR_BYTES, _address(memory) + skipped)
    return ndarray(array.shape, array.dtype, memory.data, skipped)


def _dense(array: Array) -> Array:
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else array.copy()


def _allocator(
    structs: Any, dtypes: list[np.dtype[Any]], results: dict[int, Array], failures: list[BaseException]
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
