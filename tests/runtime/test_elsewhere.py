"""Whole models on other processors and systems, against onnxruntime."""

import platform

import numpy as np
import onnxruntime
import pytest

import aotc
from aotc.bundle.manifest import Manifest
from models import zoo
from models.embedding import tensor_files
from tests.graphs import assert_close, noise
from tests.runtime.c_programs import HERE, RASPBERRY_PI, compile_c, needs, needs_arm, needs_wine, succeed
from tests.runtime.onnx_models import classifier, decoder, decoder_feeds

SMALL = {
    "vision": lambda: (classifier(), {"image": noise(2, 3, 45, 38)}),
    "text": lambda: (
        decoder(),
        decoder_feeds(np.arange(19), 4) | {"past_key": noise(1, 2, 4, 16), "past_value": noise(1, 2, 4, 16)},
    ),
}
ZOO = ("resnet50", "minilm_l6", "silero_vad")


class Case:
    def __init__(self, name):
        self.model, self.feeds = SMALL[name]() if name in SMALL else (zoo.fetch(name)[0], zoo.feeds(name))
        source = self.model.SerializeToString() if name in SMALL else self.model
        self.expected = onnxruntime.InferenceSession(source).run(None, self.feeds)

    def build(self, folder, **options):
        bundle = aotc.build(self.model, folder / "model.aotc", name="model", **options)
        inputs = Manifest.read(bundle).signature.inputs
        tensor_files.write(folder / "inputs", (self.feeds[x.name] for x in inputs))
        self.folder, self.program = folder, compile_c(HERE / "from_files.c", bundle)

    def target_that_matches(self, *runner):
        folder = self.folder
        target = succeed(*runner, self.program, folder / "inputs", folder / "outputs")
        assert_close(tensor_files.read(folder / "outputs"), self.expected, 1e-4)
        return target.strip()


@pytest.fixture(params=[*SMALL, *(pytest.param(name, marks=pytest.mark.slow) for name in ZOO)])
def case(request):
    return Case(request.param)


@needs("qemu-x86_64")
@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64's C library")
def test_older_x86_processors(case, tmp_path):
    case.build(tmp_path, target=["x86-64-v3", "x86-64"])
    assert case.target_that_matches("qemu-x86_64", "-cpu", "Haswell") == "x86-64-v3"
    assert case.target_that_matches("qemu-x86_64", "-cpu", "Nehalem") == "x86-64"


@needs_arm
def test_a_raspberry_pi(case, tmp_path):
    case.build(tmp_path, target="armv8")
    assert case.target_that_matches(*RASPBERRY_PI) == "armv8"


@pytest.mark.slow
@needs_wine
@pytest.mark.parametrize("static", [False, True])
def test_windows(case, tmp_path, static, wine):
    case.build(tmp_path, target=["gfx1031", "cpu"], os="windows", static=static)
    assert case.target_that_matches(*wine) == "cpu"
