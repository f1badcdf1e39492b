"""Builds and runs C programs that use bundles."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from aotc.bundle.manifest import Manifest
from aotc.bundle.systems import SYSTEMS
from aotc.targets.toolchain import zig

HERE = Path(__file__).parent
SHARED_HEADERS = f"-I{HERE.parents[1]}/models/embedding"


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {' and '.join(missing)}")


STRICT = ("-Wall", "-Wextra", "-Werror", "-pedantic")
CLANG = "clang-19"
MINGW = "x86_64-w64-mingw32-gcc"
ARM_LIBRARIES = Path("/usr/aarch64-linux-gnu")
RASPBERRY_PI = ("qemu-aarch64", "-cpu", "cortex-a72", "-L", ARM_LIBRARIES)
needs_wine = needs("wine", MINGW)
needs_arm = pytest.mark.skipif(
    not (shutil.which("qemu-aarch64") and ARM_LIBRARIES.exists()),
    reason="needs qemu-user and libc6-arm64-cross",
)


def link_flags(*bundles):
    flags = []
    for bundle in bundles:
        manifest = Manifest.read(bundle)
        flags += [f"-I{bundle}/include", f"-L{bundle}/lib", f"-l{manifest.name}", f"-Wl,-rpath,{bundle}/lib"]
    return [*flags, *SYSTEMS[manifest.os].archive_needs]


def compile_c(source, bundle, *flags):
    """For the bundle's system and architecture: with MinGW, beside the DLL, or with aotc's own toolchain."""
    manifest, arguments = Manifest.read(bundle), [SHARED_HEADERS, source, *link_flags(bundle), *flags]
    if manifest.os == "windows":
        program = bundle / "lib" / f"{source.stem}.exe"
        succeed(MINGW, "-Wl,-Bstatic", *arguments, "-o", program)
    else:
        program = bundle.with_name(f"{bundle.stem}_{source.stem}")
        zig(
            "cc",
            "-target",
            f"{manifest.arch}-linux-gnu.2.17",
            "-Os",
            "-g0",
            *arguments,
            "-o",
            program,
            cwd=HERE,
        )
    return program


def execute(*command, cwd=None, **variables):
    return subprocess.run(
        command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True, timeout=300
    )


def succeed(*command, **options):
    done = execute(*command, **options)
    assert done.returncode == 0, f"status {done.returncode}\n{done.stdout}{done.stderr}"
    return done.stdout
