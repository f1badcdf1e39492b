"""A content-addressed store for build products, safe to share between processes."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import platformdirs


def cache_dir() -> Path:
    return Path(os.environ.get("AOTC_CACHE_DIR") or platformdirs.user_cache_dir("aotc")).absolute()


def digest(parts: Iterable[str | bytes]) -> str:
    """A hash of the parts in which their boundaries count."""
    total = hashlib.sha256()
    for part in parts:
        total.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return total.hexdigest()


def cached_file(name: str, key: Iterable[str | bytes], produce: Callable[[Path], None]) -> Path:
    """The file that `produce(path)` writes, made once per key, and again if it is found damaged.

    `produce` gets a path in an empty folder, which it may use for other files too.
    """
    entry = cache_dir() / "objects" / digest(key)[:32]
    path, checksum = entry / name, entry / f"{name}.sha256"
    try:
        if checksum.read_bytes() == _checksum(path):
            return path
    except FileNotFoundError:
        entry.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=entry) as scratch:
        fresh, fresh_checksum = Path(scratch, path.name), Path(scratch, checksum.name)
        produce(fresh)
        fresh_checksum.write_bytes(_checksum(fresh))
        fresh.replace(path)
        fresh_checksum.replace(checksum)
    return path


def _checksum(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().encode()
