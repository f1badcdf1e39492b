"""Builds from ONNX, where the cache, the process or the sizes matter."""

import re
import sys

import numpy as np
import onnx
import pytest

import aotc
from aotc.bundle.library import Library
from aotc.bundle.manifest import Manifest
from aotc.bundle.systems import Linux
from aotc.targets import catalog
from models import zoo
from tests.bundle.test_packing import contents
from tests.runtime.c_programs import execute, needs, succeed
from tests.runtime.onnx_models import decoder, parse


def build_command(*arguments):
    return sys.executable, "-c", "from aotc.cli import main; main()", "build", *arguments


@pytest.mark.parametrize("name", ["decoder", pytest.param("silero_vad", marks=pytest.mark.slow)])
def test_any_process_folder_and_cache_give_the_same_bytes(tmp_path, name):
    model = decoder() if name == "decoder" else onnx.load(zoo.fetch(name)[0])
    here = aotc.build(model, tmp_path / "here", name="model")
    (elsewhere := tmp_path / "else where").mkdir()
    onnx.save(model, elsewhere / "model.onnx")
    succeed(*build_command("model.onnx"), cwd=elsewhere, AOTC_CACHE_DIR="cache", PYTHONHASHSEED="7")
    expected = contents(here)
    assert [name for name, data in contents(elsewhere / "model.aotc").items() if data != expected[name]] == []


def test_a_damaged_cache_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setenv("AOTC_CACHE_DIR", str(tmp_path / "cache"))
    model = parse("g (float[n] x) => (float[n] y) { y = Neg(x) }")
    expected = contents(aotc.build(model, tmp_path / "out"))
    for name, data in contents(tmp_path / "cache").items():
        if not name.endswith(".sha256"):
            (tmp_path / "cache" / name).write_bytes(data[: len(data) // 2])
    assert contents(aotc.build(model, tmp_path / "out")) == expected


@needs("prlimit")
def test_a_build_that_cannot_write_its_library_leaves_the_old_bundle(tmp_path):
    model = parse("g (float[n, 512] x) => (float[n, 512] y) { y = MatMul(x, w) }", w=(512, 512))
    onnx.save(model, tmp_path / "model.onnx")
    before = contents(bundle := aotc.build(tmp_path / "model.onnx", tmp_path / "out/model.aotc"))
    limit = len(before["lib/libmodel.so"]) - 1000  # which all the other files are within
    done = execute("prlimit", f"--fsize={limit}", *build_command(tmp_path / "model.onnx", "-o", bundle))
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert contents(bundle) == before and list(bundle.parent.iterdir()) == [bundle]


@needs("size")
def test_the_runtime_is_small():
    baseline = catalog.baseline([])
    [runtime] = Library("model", Linux(baseline.arch), baseline, static=False).runtime_objects()
    sections = re.findall(r"^\.(?:text|rodata)\S* +(\d+)", succeed("size", "-A", runtime), re.MULTILINE)
    assert 10_000 < sum(map(int, sections)) < 40_000


@pytest.mark.slow
def test_resnet50_is_small_beyond_its_weights(tmp_path):
    manifest = Manifest.read(aotc.build(zoo.fetch("resnet50")[0], tmp_path / "out", external_weights=True))
    assert manifest.checksums[manifest.library].bytes < 500_000


@pytest.mark.slow
def test_a_model_of_over_2_gb(tmp_path):
    rows, width = 600_000, 1024
    table = np.memmap(tmp_path / "table.bin", np.float32, "w+", shape=(rows, width))
    picked = np.array([0, 1 << 19, rows - 1])
    table[picked] = np.random.default_rng(0).standard_normal((3, width))
    table.flush()
    model = parse(f"g (int64[n] rows) => (float[n, {width}] y) {{ y = Gather(table, rows) }}")
    tensor = model.graph.initializer.add(
        name="table", data_type=1, dims=table.shape, data_location="EXTERNAL"
    )
    tensor.external_data.add(key="location", value="table.bin")
    onnx.save(model, tmp_path / "large.onnx")
    bundle = aotc.build(tmp_path / "large.onnx", tmp_path / "out")
    assert (bundle / "lib/large.weights").stat().st_size > 1 << 31
    np.testing.assert_array_equal(aotc.load(bundle).run(None, {"rows": picked})[0], table[picked])
