import json
from dataclasses import replace

import numpy as np
import pytest

from aotc.frontend import registry
from aotc.targets.cpu.backend import CpuBackend
from tests.cli.onnx_files import write_model

GRAPH = """net (float[batch, 8] x) => (float[batch, 8] y) {
    first = MatMul(x, a)
    size = Shape(first)
    gate = Sigmoid(first)
    curved = Tanh(first)
    mixed = Mul(gate, curved)
    shaped = Reshape(mixed, size)
    second = MatMul(shaped, b)
    y = Add(second, x)
}"""
A, B = np.random.default_rng(0).standard_normal((2, 8, 8), np.float32)


@pytest.fixture(autouse=True)
def model(tmp_path):
    write_model(tmp_path / "net.onnx", GRAPH, a=A, b=B)


def test_a_wrong_operator_is_named_with_both_errors(command, monkeypatch):
    find = registry.find
    monkeypatch.setattr(
        registry, "find", lambda domain, name, opset: find(domain, name.replace("Tanh", "Erf"), opset)
    )
    out = command("compare net.onnx --seconds 0", status=1).out
    assert 'The first node to depart is Tanh "curved".' in out
    before, after = (line.split() for line in out.splitlines()[-4:-2])
    assert before[:3] == ["its", "input", "first"] and float(before[4]) < 1e-6
    assert after[:3] == ["its", "output", "curved"] and float(after[4]) > 1e-2


def test_a_fault_that_needs_fusion_is_found(command, monkeypatch):
    compile_kernel, lower, faulty = CpuBackend.compile, CpuBackend.lower, set()

    def marking(self, group, *rest):
        launches = lower(self, group, *rest)
        if {'Tanh "curved"', 'Mul "mixed"'} <= set(group.origins):
            faulty.update(launch.kernel for launch in launches)
        return launches

    def spoiling(self, kernel):
        return compile_kernel(
            self, replace(kernel, source=kernel.source.replace("tanh", "erf")) if kernel in faulty else kernel
        )

    monkeypatch.setattr(CpuBackend, "lower", marking)
    monkeypatch.setattr(CpuBackend, "compile", spoiling)
    culprit = json.loads(command("compare net.onnx --seconds 0 --json", status=1).out)["culprit"]
    assert culprit["from_float64"]["onnxruntime"] < 1e-5 < 1e-2 < culprit["from_float64"]["aotc"]
    assert culprit["nodes"] == ['Mul "mixed"'] and not culprit["output"]["match"]
    assert [(value["name"], value["match"]) for value in culprit["inputs"]] == [
        ("gate", True),
        ("curved", True),
    ]


def test_a_stale_bundle_is_traced_to_the_weights_that_changed(command, tmp_path):
    write_model(tmp_path / "old.onnx", GRAPH, a=A, b=B * np.float32(1.01))
    command("build old.onnx --dim batch=3")
    out = command("compare net.onnx old.aotc --seconds 0", status=1).out
    assert 'MatMul "second"' in out and "other weights" in out and 'MatMul "first"' not in out
    assert "depart" not in command("compare net.onnx old.aotc --seconds 0 --no-culprit", status=1).out


def test_random_models_match_on_every_sample(command, tmp_path):
    graph = "g (float[n] x) => (float[n] y) { noise = RandomNormalLike(x) y = Add(x, noise) }"
    write_model(tmp_path / "noisy.onnx", graph)
    (tmp_path / "samples").mkdir()
    for size in (3, 5):
        np.save(tmp_path / "samples" / f"{size}.npy", np.ones(size))
    assert "over 2 samples" in command("compare noisy.onnx --inputs samples --seconds 0").out
