"""The zoo on gfx1031, under the emulator: pytest -m slow tests/gpu/test_zoo.py"""

from functools import cache

import pytest

import aotc
from aotc.compare.comparison import compare
from aotc.frontend import import_model
from aotc.pipeline import backend_for, optimize
from aotc.progress import silent
from aotc.targets.backend import build_program
from aotc.targets.gpu.profile import profile
from aotc.targets.gpus import GPUS
from models import zoo
from models.table import MODELS, PICTURE_MODELS
from tests.amd_mock import dispatches, mock_environment, needs_hip
from tests.gpu.launches import share
from tests.gpu.spills import spilling
from tests.runtime.c_programs import compile_c, execute

pytestmark = pytest.mark.slow

SMALL = {"ppocr_det": 160, "bert_base": 33, "esrgan": 12, "sd15_vae_decoder": 32, "piper_ljspeech_medium": 20}
GENERATIONS = ["gfx900", "gfx906", "gfx90a", "gfx942", "gfx1010", "gfx1100", "gfx1151", "gfx1201"]
GENERATIONS += ["sm_70", "sm_80", "sm_120"]
# Counted from the architectures, so that no padding or repeated work of ours counts as useful.
MULTIPLY_ADDS = {"resnet50": 4.089e9, "bert_base": 11.17e9, "vit_base": 17.44e9}


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    @cache
    def build(name, precision="full"):
        folder = tmp_path_factory.mktemp(name) / "model.aotc"
        return aotc.build(zoo.fetch(name)[0], folder, target="gfx1031", precision=precision)

    return build


def assert_matches(bundle, name, **size):
    verdicts = compare(
        zoo.fetch(name)[0], aotc.load(bundle, emulate=True), zoo.feeds(name, **size), seconds=0
    )
    assert verdicts.matches, verdicts
    return max(verdict.error for verdict in verdicts.verdicts)


@pytest.mark.parametrize("precision", ["full", "half"])
@pytest.mark.parametrize("name", [*MODELS, *PICTURE_MODELS])
def test_it_matches_onnxruntime(bundle, name, precision):
    if (name, precision) == ("piper_ljspeech_medium", "half"):
        pytest.skip("rounding its weights to fp16 alone moves it by more than the tolerance")
    assert_matches(bundle(name, precision), name, length=SMALL.get(name))


@pytest.mark.parametrize(
    ("name", "batch", "length"), [("resnet50", 3, None), ("minilm_l6", 1, 1), ("minilm_l6", 3, 37)]
)
def test_one_bundle_serves_other_sizes(bundle, name, batch, length):
    assert assert_matches(bundle(name), name, batch=batch, length=length) < 1e-4


@pytest.mark.parametrize("name", MULTIPLY_ADDS)
def test_most_instructions_are_the_models_own(bundle, name):
    launches = profile(aotc.load(bundle(name), emulate=True), zoo.feeds(name))
    total = sum(launch.vector_instructions for launch in launches)
    assert share(MULTIPLY_ADDS[name], launches) >= 0.65
    assert all(launch.waves >= 160 for launch in launches if launch.vector_instructions > total / 100)
    assert not any(launch.scratch_bytes for launch in launches)
    most = 60 if name == "resnet50" else 12 * 7 + 5
    assert sum(launch.kind != "split_sum" for launch in launches) <= most


@pytest.mark.parametrize("target", ["gfx1031", *GENERATIONS])
@pytest.mark.parametrize("name", MODELS)
def test_it_builds_for_each_generation_without_spills(name, target):
    graph = optimize(import_model(zoo.fetch(name)[0])[0])
    assert not spilling(build_program(graph, backend_for(GPUS[target]), silent))


@pytest.mark.parametrize("name", PICTURE_MODELS)
def test_a_picture_of_512_pixels_fits_in_4_gb(bundle, name, monkeypatch):
    monkeypatch.setenv("AOTC_EMULATOR_MEMORY", str(4 * 10**9))
    monkeypatch.setenv("AOTC_EMULATOR_IDLE", "1")
    aotc.load(bundle(name), emulate=True).run(None, zoo.feeds(name, length=512))


@needs_hip
def test_the_real_hip_runtime_takes_every_launch(bundle, tmp_path):
    path = bundle("resnet50")
    done = execute(compile_c(path / "example.c", path), **mock_environment(tmp_path))
    assert done.returncode == 0, done.stderr
    queued = iter(threads for _, threads, _ in dispatches(done.stderr))
    launches = profile(aotc.load(path, emulate=True), zoo.feeds("resnet50"))
    assert all(32 * launch.waves in queued for launch in launches)
