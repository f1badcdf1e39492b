"""`onnxruntime.IOBinding`, for tensors in the host's memory."""

import ctypes
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from aotc.bundle.call import Array
from aotc.bundle.dtypes import TYPES
from aotc.errors import Error


def ort_value(array: Array) -> Any:
    import onnxruntime

    return onnxruntime.OrtValue.ortvalue_from_numpy(array)


class IOBinding:
    """As in onnxruntime, it holds the caller's memory and no copies: a run sees what is there then."""

    def __init__(self) -> None:
        self._inputs: dict[str, Any] = {}
        self._buffers: dict[str, Array | None] = {}
        self._outputs: list[Array] = []
        self._owners: dict[tuple[str, str], Any] = {}  # the values whose memory is bound

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        self._inputs[name] = _array_at(name, device_type, element_type, shape, buffer_ptr)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] = (),
        buffer_ptr: int | None = None,
    ) -> None:
        self._buffers[name] = (
            _array_at(name, device_type, element_type, shape, buffer_ptr) if buffer_ptr else None
        )

    def bind_ortvalue_input(self, name: str, ortvalue: Any) -> None:
        self.bind_input(name, *_location(ortvalue))
        self._owners["input", name] = ortvalue

    def bind_ortvalue_output(self, name: str, ortvalue: Any) -> None:
        self.bind_output(name, *_location(ortvalue))
        self._owners["output", name] = ortvalue

    def fill(self, run: Callable[[Sequence[str], Mapping[str, Any]], list[Array]]) -> None:
        if not self._buffers:
            raise Error("no output is bound\n  Call bind_output for each that is wanted.")
        self._outputs = run(list(self._buffers), self._inputs)
        for (name, buffer), result in zip(self._buffers.items(), self._outputs, strict=True):
            if buffer is not None:
                if (buffer.dtype, buffer.shape) != (result.dtype, result.shape):
                    raise Error(
                        f'output "{name}" is {result.dtype}{list(result.shape)}, '
                        f"but is bound to {buffer.dtype}{list(buffer.shape)}"
                    )
                buffer[...] = result

    def get_outputs(self) -> list[Any]:
        return list(map(ort_value, self._outputs))

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [output.copy() for output in self._outputs]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._buffers.clear()
        self._outputs = []

    def synchronize_inputs(self) -> None:
        """A run is over when it returns, so there is nothing to wait for."""

    synchronize_outputs = synchronize_inputs


def _location(value: Any) -> tuple[str, int, int, list[int], int]:
    return value.device_name(), 0, value.element_type(), value.shape(), value.data_ptr()


def _array_at(name: str, device_type: str, element_type: Any, shape: Sequence[int], address: int) -> Array:
    if device_type != "cpu":
        raise Error(f'"{name}" is in {device_type} memory, and a session takes only the host\'s')
    dtype = TYPES[element_type].numpy if isinstance(element_type, int) else np.dtype(element_type)
    memory = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(shape)
