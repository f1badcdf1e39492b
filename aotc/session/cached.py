"""Keeps the bundle of each model in the cache, so that only a program's first start builds."""

import hashlib
import shutil
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import onnx
from filelock import FileLock

import aotc
from aotc.bundle.call import Array
from aotc.bundle.loader import Model, load
from aotc.bundle.manifest import Manifest
from aotc.cache import cache_dir, digest, touch, trim
from aotc.errors import Error
from aotc.frontend import files
from aotc.targets import catalog, toolchain

_SOURCE_SUFFIXES = (".py", ".c", ".h", ".j2", ".jinja")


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
        [resolved] = catalog.resolve(target)
        machine = resolved.flags if isinstance(resolved, catalog.Cpu) else ()
        values = [
            part for name, x in constants.items() for part in (name, str((x.dtype, x.shape)), x.tobytes())
        ]
        key = [_compiler(), self._digest, target, *machine, precision, repr(shapes), *values]
        folder = cache_dir() / "sessions" / digest(key)[:32]
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not _is_whole(folder):
                shutil.rmtree(folder, ignore_errors=True)
                aotc.build(
                    self._unchanged(),
                    folder,
                    name="model",
                    target=target,
                    precision=precision,
                    constants=constants,
                    shapes=shapes,
                )
                trim()
            touch(folder)
            return load(folder, **loading)

    def _unchanged(self) -> Path | onnx.ModelProto:
        if _stamps(self._files) != self._stamps:
            raise Error(f"{self._files[0]} has changed since the session was made\n  Make a new session.")
        return self._model if isinstance(self._model, Path) else files.read(self._model).model


def _is_whole(folder: Path) -> bool:
    try:
        sizes = {name: checksum.bytes for name, checksum in Manifest.read(folder).checksums.items()}
        return all((folder / name).stat().st_size == size for name, size in sizes.items())
    except (Error, OSError):
        return False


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


@cache
def _compiler() -> str:
    """Changes with any file of aotc, which a version number does not in a working copy."""
    root = Path(aotc.__file__).parent
    parts = [path for part in sorted(root.iterdir()) for path in (part, *sorted(part.glob("**/*")))]
    return digest([toolchain.version(), *(p.read_bytes() for p in parts if p.suffix in _SOURCE_SUFFIXES)])
