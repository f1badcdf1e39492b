"""As far as Linux can tell: nothing here runs the result."""

import re

import pytest

import aotc
from aotc.bundle.naming import FUNCTIONS
from aotc.targets.toolchain import zig
from tests.runtime.c_programs import needs, succeed
from tests.runtime.onnx_models import classifier
from tests.runtime.programs import affine_bundle


@needs("llvm-objdump-19", "llvm-nm-19")
@pytest.mark.parametrize("target", ["armv8", "x86-64"])
def test_the_library_can_move_and_needs_only_macos(tmp_path, target):
    library = affine_bundle(tmp_path / "out", target, os="macos") / "lib/libaffine.dylib"
    commands = succeed("llvm-objdump-19", "--macho", "--private-headers", library)
    assert set(re.findall(r"\n +name (\S+dylib)", commands)) == {
        "@rpath/libaffine.dylib",
        "/usr/lib/libSystem.B.dylib",
    }
    assert "minos 11.0" in commands
    assert "LC_CODE_SIGNATURE" in commands or target == "x86-64"  # Apple's processors run nothing unsigned
    exported = re.findall(r" _(\w+)", succeed("llvm-objdump-19", "--macho", "--exports-trie", library))
    assert {name for name in exported if not name.startswith("_")} == {f"affine_{f}" for f in FUNCTIONS}


@pytest.mark.parametrize("static", [False, True])
def test_a_program_links(tmp_path, static):
    bundle = aotc.build(classifier(), tmp_path / "out", target="armv8", os="macos", static=static)
    options = ["-target", "aarch64-macos.11.0", "-OReleaseSmall", "-fno-compiler-rt", "-fno-ubsan-rt", "-lc"]
    zig("build-exe", *options, "example.c", "-Iinclude", "-Llib", "-lmodel", cwd=bundle)
    assert (bundle / "example").read_bytes().startswith(b"\xcf\xfa\xed\xfe")
