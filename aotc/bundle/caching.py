"""Keeps whole bundles in the cache, so that only a program's first start builds."""

import shutil
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from filelock import FileLock

from aotc.bundle.manifest import Manifest
from aotc.cache import cache_dir, default_records, digest, touch, trim
from aotc.errors import Error
from aotc.targets import catalog, toolchain

_SOURCE_SUFFIXES = (".py", ".c", ".h", ".j2", ".jinja")


def cached_bundle(
    section: str, key: Iterable[str | bytes], target: str, build: Callable[[Path], object]
) -> Path:
    """The folder that `build(folder)` writes, made once for each key, target, compiler and tuning."""
    [resolved] = catalog.resolve(target)
    machine = resolved.flags if isinstance(resolved, catalog.Cpu) else ()
    records = default_records().read_bytes() if default_records().exists() else b""
    folder = cache_dir() / section / digest([_compiler(), records, resolved.name, *machine, *key])[:32]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        touch(folder)
        if not _is_whole(folder):
            shutil.rmtree(folder, ignore_errors=True)
            build(folder)
            trim()
    return folder


def _is_whole(folder: Path) -> bool:
    try:
        sizes = {name: checksum.bytes for name, checksum in Manifest.read(folder).checksums.items()}
        return all((folder / name).stat().st_size == size for name, size in sizes.items())
    except (Error, OSError):
        return False


@cache
def _compiler() -> str:
    """Changes with any file of aotc, which a version number does not in a working copy."""
    root = Path(__file__).parents[1]
    parts = [path for part in sorted(root.iterdir()) for path in (part, *sorted(part.glob("**/*")))]
    return digest([toolchain.version(), *(p.read_bytes() for p in parts if p.suffix in _SOURCE_SUFFIXES)])
