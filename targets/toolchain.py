"""clang and lld, as the `ziglang` wheel ships them. Every product goes through the cache."""

import importlib.metadata
import os
import subprocess
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import ziglang

from aotc.cache import cache_dir, cached_file
from aotc.errors import Error

Files = Mapping[str, str | bytes]


def zig(*arguments: str | Path, cwd: Path) -> str:
    """Runs the toolchain and returns what it printed."""
    # The binary itself: `python -m ziglang` would cost an interpreter start for each kernel.
    binary = Path(ziglang.__file__).parent / "zig"
    caches = dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), str(cache_dir() / "zig"))
    done = subprocess.run(
        [binary, *arguments], cwd=cwd, env=os.environ | caches, capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        raise Error(f"the C toolchain failed (zig {arguments[0]}):\n{done.stderr.strip()[:4000]}")
    return done.stdout


def run_cached(output: str, arguments: Sequence[str], files: Files) -> Path:
    """The result of `zig ARGUMENTS -o OUTPUT` in a folder that holds just `files`."""

    def produce(path: Path) -> None:
        for name, content in files.items():
            file = path.parent / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content.encode() if isinstance(content, str) else content)
        zig(*arguments, "-o", path.name, cwd=path.parent)

    contents = [part for item in sorted(files.items()) for part in item]
    return cached_file(output, [version(), output, *arguments, *contents], produce)


@cache
def version() -> str:
    return importlib.metadata.version("ziglang")
