import re
import shutil

import pytest

import aotc
from aotc.bundle.library import runtime_sources
from aotc.bundle.naming import FUNCTIONS
from aotc.bundle.systems import Windows
from aotc.targets.toolchain import write_files, zig
from tests.runtime.c_programs import HERE, MINGW, compile_c, execute, link_flags, needs, needs_wine, succeed
from tests.runtime.onnx_models import classifier
from tests.runtime.programs import affine_bundle
from tests.runtime.test_c_interface import ON_ANY_DEVICE


def windows_bundle(folder, *targets, **options):
    return affine_bundle(folder, *targets or ["x86-64"], os="windows", **options)


@needs("llvm-readobj-19")
@pytest.mark.parametrize("target", ["x86-64", "armv8"])
def test_the_dll_exports_its_functions_and_needs_only_windows(tmp_path, target):
    bundle = windows_bundle(tmp_path / "out", "gfx1031", target)
    assert (bundle / "lib/affine.lib").read_bytes().startswith(b"!<arch>")
    report = succeed("llvm-readobj-19", "--coff-exports", "--coff-imports", bundle / "lib/affine.dll")
    names = {name.lower() for name in re.findall(r"Name: (\S+)", report)}
    assert names == {"kernel32.dll", "ucrtbase.dll", *(f"affine_{function}" for function in FUNCTIONS)}
    with pytest.raises(aotc.Error, match="built for windows"):
        aotc.load(bundle)


@pytest.mark.slow
@needs_wine
class TestUnderWine:
    @pytest.mark.parametrize("static", [False, True])
    def test_the_runtime_works(self, tmp_path, wine, static):
        bundle = windows_bundle(tmp_path / "out", static=static, external_weights=True)
        compile_c(HERE / "scenarios.c", bundle, "-lpthread")
        moved = bundle.rename(tmp_path / "modèle 名")
        for scenario in ON_ANY_DEVICE:
            succeed(*wine, moved / "lib/scenarios.exe", scenario, LC_ALL="C.UTF-8")

    @pytest.mark.parametrize("static", [False, True])
    def test_an_msvc_style_toolchain_links_it(self, tmp_path, wine, static):
        bundle = windows_bundle(tmp_path / "out", static=static)
        source = HERE / "without_mingw.c"
        msvc = ["--target=x86_64-pc-windows-msvc", "-ffreestanding", "-Wall", "-Werror"]
        zig("clang", *msvc, f"-I{bundle}/include", "-c", source, "-o", "main.obj", cwd=tmp_path)
        # What Microsoft's start-up files would give: thread-local storage.
        write_files(tmp_path, {"tls.c": runtime_sources()["system_windows_support.c"].split("#endif", 1)[1]})
        succeed(MINGW, "-include", "windows.h", "-DIS_DLL", "-c", "tls.c", cwd=tmp_path)
        inputs = ["main.obj", "tls.o", bundle / ("lib/libaffine.a" if static else "lib/affine.lib")]
        options = ["-entry:start", "-subsystem:console", "-nodefaultlib", "-WX", "-out:out/lib/main.exe"]
        zig("lld-link", *options, *inputs, *Windows("x86_64").system_libraries(tmp_path), cwd=tmp_path)
        assert execute(*wine, bundle / "lib/main.exe").returncode == 42

    @pytest.mark.parametrize("static", [False, True])
    def test_two_bundles_with_the_same_kernels(self, tmp_path, wine, static):
        options = {"os": "windows", "target": "x86-64-v3", "static": static}
        first, second = (aotc.build(classifier(), tmp_path / name, name=name, **options) for name in "ab")
        (tmp_path / "both.c").write_text(
            '#define main a_main\n#include "a/example.c"\n#undef main\nint b_main(void);\n'
            "int main(void) { return a_main() || b_main(); }"
        )
        succeed(MINGW, "-Dmain=b_main", "-Ib/include", "-c", "b/example.c", cwd=tmp_path)
        succeed(MINGW, "both.c", "example.o", *link_flags(first, second), "-o", "both.exe", cwd=tmp_path)
        for library in tmp_path.glob("*/lib/*.dll"):
            shutil.copy(library, tmp_path)
        lines = succeed(*wine, tmp_path / "both.exe").splitlines()
        assert lines[:2] == lines[2:] and lines[1].startswith("logits: shape [1, 10]")

    @needs("cmake", "make")
    def test_cmake_finds_it(self, tmp_path, wine):
        bundle = windows_bundle(tmp_path / "out")
        (tmp_path / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.21)\nproject(app C)\nfind_package(affine REQUIRED)\n"
            "add_executable(app out/example.c)\ntarget_link_libraries(app affine::affine)\n"
            "add_custom_command(TARGET app POST_BUILD COMMAND cmake -E copy $<TARGET_RUNTIME_DLLS:app> .)\n"
        )
        cross = ["-DCMAKE_SYSTEM_NAME=Windows", f"-DCMAKE_C_COMPILER={MINGW}"]
        succeed("cmake", "-B", "build", *cross, f"-DCMAKE_PREFIX_PATH={bundle}", cwd=tmp_path)
        succeed("cmake", "--build", "build", cwd=tmp_path)
        assert "y: shape [2, 3], starts 10.125" in succeed(*wine, tmp_path / "build/app.exe")

    def test_the_radeon_drivers_dll_is_found(self, tmp_path, wine):
        bundle = windows_bundle(tmp_path / "out", "gfx1031")
        example = compile_c(bundle / "example.c", bundle)
        assert "no HIP library was found" in execute(*wine, example).stderr
        (tmp_path / "empty.c").touch()
        succeed(MINGW, "-shared", "empty.c", "-o", bundle / "lib/amdhip64_6.dll", cwd=tmp_path)
        assert re.search(r"amdhip64_6\.dll .* lacks hip", execute(*wine, example).stderr)
