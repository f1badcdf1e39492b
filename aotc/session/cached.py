"""Finds a model's bundles in the cache by the model's contents."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx

import aotc
from aotc.bundle.caching import cached_bundle
from aotc.bundle.call import Array
from aotc.bundle.loader import Model, load
from aotc.cache import digest
from aotc.errors import Error
from aotc.frontend import files


class CachedModel:
    """A model's file or bytes, known by their contents."""

    def __init__(self, model: Path | bytes) -> None:
        self._model = model
        source = files.read(model)
        self._files = [*([model] if isinstance(model, Path) else []), *source.external_files()]
        self._stamps = _stamps(self._files)
        self._digest = digest([model if isinstance(model, bytes) else b"", *map(_hash, self._files)])
        self.outline = _without_weights(source.model)

    def load(
        self,
        constants: Mapping[str, Array],
        shapes: Mapping[str, Sequence[int]],
        *,
        target: str,
        precision: str,
        **loading: Any,
    ) -> Model:
        def build(folder: Path) -> None:
            aotc.build(
                self._unchanged(),
                folder,
                name="model",
                target=target,
                precision=precision,
                constants=constants,
                shapes=shapes,
            )

        values = [p for name, x in constants.items() for p in (name, str((x.dtype, x.shape)), x.tobytes())]
        key = [self._digest, precision, repr(shapes), *values]
        return load(cached_bundle("sessions", key, target, build), **loading)

    def _unchanged(self) -> Path | onnx.ModelProto:
        if _stamps(self._files) != self._stamps:
            raise Error(f"{self._files[0]} has changed since the session was made\n  Make a new session.")
        return self._model if isinstance(self._model, Path) else files.read(self._model).model


def _stamps(paths: Sequence[Path]) -> list[tuple[int, int]]:
    return [(path.stat().st_size, path.stat().st_mtime_ns) for path in paths if path.exists()]


def _hash(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _without_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    """Its inputs, outputs and metadata. A copy, as a proto never gives memory back."""
    del model.graph.node[:], model.functions[:], model.graph.sparse_initializer[:]
    for tensor in model.graph.initializer:
        tensor.CopyFrom(onnx.TensorProto(name=tensor.name))
    return onnx.load_model_from_string(model.SerializeToString())
