"""Compiles C to AMD code objects, and reads what they say about their kernels."""

from collections.abc import Sequence
from pathlib import Path

from aotc.targets.toolchain import Files, run_cached


def compile_object(source: str, processor: str, headers: Files | None = None) -> Path:
    flags = [
        "--target=amdgcn-amd-amdhsa",
        f"-mcpu={processor}",
        "-mcode-object-version=4",  # the newest that HIP 5.2 loads
        "-nogpulib",
        "-O3",
        "-ffp-contract=fast",
        "-fwrapv",
    ]
    return run_cached("kernel.o", ["clang", *flags, "-c", "kernel.c"], {"kernel.c": source, **(headers or {})})


def link_code_object(objects: Sequence[Path]) -> Path:
    files = {f"{number}.o": path.read_bytes() for number, path in enumerate(objects)}
    return run_cached("kernels.hsaco", ["ld.lld", "-shared", "--no-undefined", *files], files)
