"""Weights that a model keeps in files beside it. They are mapped, not read."""

import mmap
from dataclasses import dataclass, field
from pathlib import Path

import onnx

from aotc.errors import Error


def location(tensor: onnx.TensorProto) -> str:
    return next((entry.value for entry in tensor.external_data if entry.key == "location"), "")


@dataclass(frozen=True)
class ExternalData:
    model: Path | None  # without a file of its own, a model's folder is the working directory
    _maps: dict[str, memoryview] = field(default_factory=dict)

    def path(self, name: str) -> Path:
        folder = self.model.parent if self.model else Path()
        # Hugging Face's cache holds links: the model and its data then lead to one other folder.
        homes = [folder.resolve(), *([self.model.resolve().parent] if self.model else [])]
        path = folder / name
        if "\0" in name or Path(name).is_absolute() or not any(map(path.resolve().is_relative_to, homes)):
            raise Error(
                f'the model keeps weights in "{name}", which is outside its folder\n'
                "  Save it again with its data beside it."
            )
        if not path.is_file():
            raise Error(
                f"the model keeps weights in {path}, which is missing\n  Put that file beside the model."
            )
        return path

    def data(self, tensor: onnx.TensorProto, size: int) -> memoryview:
        """`size` is the number of bytes that the tensor's shape needs."""
        name, entries = location(tensor), {entry.key: entry.value for entry in tensor.external_data}
        if name not in self._maps:
            with (path := self.path(name)).open("rb") as file:
                mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if path.stat().st_size else b""
                self._maps[name] = memoryview(mapped)
        start, length = int(entries.get("offset", 0)), int(entries.get("length", 0)) or size
        if start < 0 or start + length > len(self._maps[name]):
            raise Error(
                f'{self.path(name)} ends before the data of tensor "{tensor.name}" does\n'
                "  It was cut short, or belongs to another model: download or export it again."
            )
        return self._maps[name][start : start + length]
