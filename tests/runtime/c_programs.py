"""Builds and runs C programs that use bundles."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from aotc.bundle.manifest import Manifest
from aotc.targets.toolchain import zig

HERE = Path(__file__).parent
SHARED_HEADERS = f"-I{HERE.parents[1]}/models/embedding"


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {' and '.join(missing)}")


def link_flags(*bundles):
    flags = []
    for bundle in bundles:
        name = Manifest.read(bundle).name
        flags += [f"-I{bundle}/include", f"-L{bundle}/lib", f"-l{name}", f"-Wl,-rpath,{bundle}/lib"]
    return [*flags, "-lpthread", "-ldl", "-lm"]


def compile_c(source, bundle, *flags):
    """With aotc's own toolchain, for the bundle's architecture."""
    program = bundle.with_name(f"{bundle.stem}_{source.stem}")
    target = f"{Manifest.read(bundle).arch}-linux-gnu.2.17"
    zig(
        "cc",
        "-target",
        target,
        "-Os",
        "-g0",
        SHARED_HEADERS,
        source,
        *link_flags(bundle),
        *flags,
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
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
