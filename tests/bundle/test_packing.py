import json
import re
from dataclasses import replace

import numpy as np
import pytest

import aotc
from aotc.bundle import packing
from aotc.bundle.manifest import Checksum, Manifest
from aotc.bundle.naming import FUNCTIONS, c_identifier
from aotc.bundle.packing import write_bundle
from aotc.cache import cache_dir
from aotc.signature import Signature, TensorSpec
from tests.runtime.c_programs import CLANG, HERE, STRICT, compile_c, link_flags, needs, succeed
from tests.runtime.programs import (
    AFFINE,
    FLOAT32,
    affine_bundle,
    affine_feeds,
    affine_program,
    assert_affine,
    host_program,
)

EXAMPLE_OUTPUT = "y: shape [2, 3], starts 10.125 20.25 30.375"


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_layout(tmp_path):
    bundle = affine_bundle(tmp_path / "out")
    assert sorted(contents(bundle)) == [
        "example.c",
        "include/affine.h",
        "include/affine.hpp",
        "lib/cmake/affine/affineConfig.cmake",
        "lib/libaffine.so",
        "lib/pkgconfig/affine.pc",
        "manifest.json",
        "src/cpu/host.c",
        "src/cpu/kernels.c",
        "src/model.c",
    ]
    record = json.loads((bundle / "manifest.json").read_text())
    assert (record["format"], record["name"], record["targets"]) == (1, "affine", ["cpu"])
    assert record["inputs"][0].items() >= {"name": "x", "dtype": "float32", "shape": ["batch", 3]}.items()
    files = contents(bundle).keys() - {"manifest.json"}
    assert Manifest.read(bundle).checksums == {name: Checksum.of(bundle / name) for name in files}


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("os", ["linux", "windows", "macos"])
def test_the_bytes_do_not_depend_on_the_place(tmp_path, static, os):
    places = (tmp_path / "a", tmp_path / 'else "where' / "b")
    first, second = (contents(affine_bundle(p, "gfx1031", "cpu", static=static, os=os)) for p in places)
    assert first == second
    assert not any(bytes(path) in data for data in first.values() for path in (tmp_path, cache_dir()))


def test_targets_share_equal_weights(tmp_path):
    one = affine_bundle(tmp_path / "one", external_weights=True)
    two = affine_bundle(tmp_path / "two", "gfx1031", "cpu", external_weights=True)
    assert (one / "lib/affine.weights").stat().st_size == (two / "lib/affine.weights").stat().st_size


def test_one_kernel_name_cannot_serve_two_processors(tmp_path):
    newer, older = affine_program("x86-64-v3"), affine_program("x86-64")
    with pytest.raises(aotc.Error, match="both have a kernel"):
        write_bundle(tmp_path / "out", "affine", AFFINE, [newer, replace(older, steps=newer.steps)])


def test_large_weights_go_beside_the_library(tmp_path, monkeypatch):
    monkeypatch.setattr(packing, "MOST_EMBEDDED_BYTES", 100)
    bundle = affine_bundle(tmp_path / "out").rename(tmp_path / "moved")
    assert Manifest.read(bundle).weights == "lib/affine.weights"
    assert EXAMPLE_OUTPUT in succeed(compile_c(bundle / "example.c", bundle))


def test_a_model_with_no_inputs(tmp_path):
    constant = (
        "void *y; AOTC_TRY(aotc_output(run, 0, 0, NULL, &y)); return aotc_copy(run, y, run->weights[1], 4);"
    )
    program = host_program(constant, weights=(lambda: np.zeros((0, 3)), lambda: np.float32(7)))
    signature = Signature((), (TensorSpec("y", FLOAT32, ()),), ())
    bundle = write_bundle(tmp_path / "out", "constant", signature, [program])
    assert aotc.load(bundle).run(None, {}) == [7]
    assert "y: shape [], starts 7" in succeed(compile_c(bundle / "example.c", bundle, *STRICT))


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize(
    "compiler", [pytest.param(name, marks=needs(name, "g++")) for name in ("gcc", CLANG)]
)
def test_two_bundles_in_one_program(tmp_path, static, compiler):
    scales = {"affine": 2, "other": 3}
    bundles = [
        affine_bundle(tmp_path / name, name=name, scale=scales[name], static=static) for name in scales
    ]
    example = (bundles[0] / "example.c").read_text()
    check_other = """int main(void) {
        other_context *other;
        if (other_open(NULL, &other) || !other_run(other, NULL, NULL) || *affine_error()) return 1;
        other_close(other);"""
    (tmp_path / "both.c").write_text(
        '#include "other.h"\n' + example.replace("int main(void) {", check_other)
    )
    for language in (["-std=c99"], ["-std=c++17", "-xc++"]):
        succeed(compiler, *language, *STRICT, "both.c", *link_flags(*bundles), cwd=tmp_path)
        assert EXAMPLE_OUTPUT in succeed(tmp_path / "a.out")
    wrapped = ["-std=c++17", "-fno-exceptions" if static else "-fexceptions", HERE / "two_bundles.cpp"]
    succeed(compiler, *STRICT, *wrapped, *link_flags(*bundles), "-lstdc++", cwd=tmp_path)
    succeed(tmp_path / "a.out")


@needs("nm")
def test_only_the_bundles_own_symbols_are_visible(tmp_path):
    shared = affine_bundle(tmp_path / "shared", "gfx1031", "cpu") / "lib/libaffine.so"
    exported = succeed("nm", "-D", "--defined-only", "--format=just-symbols", shared).split()
    assert exported == sorted(f"affine_{function}" for function in FUNCTIONS)
    archive = affine_bundle(tmp_path / "static", "gfx1031", "cpu", static=True) / "lib/libaffine.a"
    strong = re.findall(r" [BDRT] (\w+)", succeed("nm", archive))
    assert set(exported) < set(strong)
    assert all(symbol.startswith("affine_") for symbol in strong)
    with pytest.raises(aotc.Error, match="without --static"):
        aotc.load(tmp_path / "static")


@needs("cc", "cmake", "make", "pkg-config")
@pytest.mark.parametrize("static", [False, True])
def test_build_systems_find_a_moved_bundle(tmp_path, static):
    bundle = affine_bundle(tmp_path / "out", static=static).rename(tmp_path / "moved")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(app C)\nfind_package(affine REQUIRED)\n"
        "add_executable(app moved/example.c)\ntarget_link_libraries(app affine::affine)\n"
    )
    succeed("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={bundle}", cwd=tmp_path)
    succeed("cmake", "--build", "build", cwd=tmp_path)
    assert EXAMPLE_OUTPUT in succeed(tmp_path / "build/app")

    flags = succeed("pkg-config", "--cflags", "--libs", "affine", PKG_CONFIG_PATH=f"{bundle}/lib/pkgconfig")
    succeed("cc", bundle / "example.c", *flags.split(), cwd=tmp_path)
    assert EXAMPLE_OUTPUT in succeed(tmp_path / "a.out", LD_LIBRARY_PATH=f"{bundle}/lib")


@pytest.mark.parametrize(
    "text", ["a*/b/*", '"\\', "x\n#error\n", "??/", "%s%n{{", "count", "名前1", "../../up"]
)
def test_names_stay_text(tmp_path, text):
    x, index = AFFINE.inputs
    signature = replace(
        AFFINE,
        inputs=(replace(x, name=text, shape=(text, 3)), replace(index, name=f"{text}.")),
        outputs=(replace(AFFINE.outputs[0], name=text), AFFINE.outputs[1]),
    )
    program = replace(affine_program(), faults=(text,), kernel_sources={text: ""})
    bundle = write_bundle(tmp_path / "out", "names", signature, [program])
    assert len(list((bundle / "src/cpu").iterdir())) == 2
    assert f"{text}: shape [2, 3]" in succeed(compile_c(bundle / "example.c", bundle, "-std=c99", *STRICT))
    with pytest.raises(aotc.Error) as error:
        aotc.load(bundle).run(None, {text: affine_feeds()["x"], f"{text}.": [9]})
    assert str(error.value) == text


@pytest.mark.parametrize(
    ("stem", "name"),
    [
        ("resnet50", "resnet50"),
        ("2024 model.v1", "model_2024_model_v1"),
        ("café-net", "cafe_net"),
        ("模型", "model"),
        ("stdio", "model_stdio"),
        ("aotc", "model_aotc"),
        ("x" * 63 + "_tail", "x" * 63),
    ],
)
def test_stems_become_safe_names(tmp_path, stem, name):
    assert c_identifier(stem) == name
    assert_affine(aotc.load(affine_bundle(tmp_path / "out", name=name)))


def test_an_unsafe_name_is_refused(tmp_path):
    with pytest.raises(aotc.Error, match="cannot name a C library"):
        affine_bundle(tmp_path / "out", name="../x")
    assert not contents(tmp_path)
