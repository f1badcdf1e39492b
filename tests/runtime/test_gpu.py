import ctypes.util
import errno
import re
import sys
from collections import Counter

import numpy as np
import pytest

import aotc
from aotc.cli.targets import targets
from aotc.targets import catalog
from aotc.targets.cards import Card, installed_cards
from aotc.targets.gpu.emulator import stand_in_library
from aotc.targets.gpu.profile import profile
from tests.amd_mock import cards_with_queues, dispatches, mock_environment, needs_hip
from tests.amd_mock.topology import write_topology
from tests.runtime.c_programs import compile_c, execute
from tests.runtime.onnx_models import classifier
from tests.runtime.programs import affine_bundle, affine_feeds, assert_affine


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return affine_bundle(tmp_path_factory.mktemp("gpu") / "gpu.aotc", "gfx1031")


@pytest.fixture(scope="module")
def example(bundle):
    return compile_c(bundle / "example.c", bundle)


def test_sizes_change_between_runs(bundle):
    model = aotc.load(bundle, emulate=True)
    assert (model.target, model.device) == ("gfx1031", 0)
    for batch in (2, 500, 0, 3):
        assert_affine(model, batch)


def test_a_kernels_fault_fails_that_run_alone(bundle):
    model = aotc.load(bundle, emulate=True)
    with pytest.raises(aotc.Error, match="an index is outside the table"):
        model.run(None, affine_feeds() | {"index": [3]})
    assert_affine(model)


def test_shared_weights_outlive_the_context_that_uploaded_them(bundle):
    first, second = aotc.load(bundle, emulate=True), aotc.load(bundle, emulate=True)
    del first
    assert_affine(second)


@pytest.mark.parametrize(
    ("cards", "asked", "chosen"),
    [
        ("gfx1036:2,gfx1031:40", None, 1),
        ("gfx1030:2,gfx1030:40", None, 1),  # as under HSA_OVERRIDE_GFX_VERSION
        ("gfx1031:36,gfx1032:80,gfx1031:40", None, 2),
        ("gfx1031:36,gfx1031:40", 0, 0),
    ],
)
def test_the_choice_of_card(bundle, monkeypatch, cards, asked, chosen):
    monkeypatch.setenv("AOTC_EMULATOR_DEVICES", cards)
    model = aotc.load(bundle, emulate=True, device=asked)
    assert model.device == chosen
    assert_affine(model)


@pytest.mark.parametrize(
    ("cards", "asked", "message"),
    [
        ("", None, "no AMD GPU was found|no permission"),
        (
            "gfx1036,gfx1032",
            None,
            "another card, gfx1031: card 0 is .*gfx1036., card 1 is .*gfx1032.\n.*--target",
        ),
        ("gfx1031,gfx1036", 1, "another card, gfx1031: card 1 is Emulated gfx1036 .gfx1036.\n"),
        ("gfx1031", 1, "there is no card 1"),
    ],
)
def test_machines_that_cannot_run_it(bundle, monkeypatch, cards, asked, message):
    monkeypatch.setenv("AOTC_EMULATOR_DEVICES", cards)
    with pytest.raises(aotc.Error, match=message):
        aotc.load(bundle, emulate=True, device=asked)


@pytest.mark.parametrize(
    ("library", "message"),
    [("absent.so", "could not be loaded"), (ctypes.util.find_library("m"), "not a usable HIP library")],
)
def test_without_a_hip_library(bundle, monkeypatch, library, message):
    monkeypatch.setenv("AOTC_HIP_LIBRARY", library)
    with pytest.raises(aotc.Error, match=f"{message}.*\n  Install it"):
        aotc.load(bundle)


def test_the_library_is_found_under_rocm_path(example, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libamdhip64.so.6").symlink_to(stand_in_library())
    assert "starts 10.125" in execute(example, ROCM_PATH=str(tmp_path)).stdout


def test_a_later_target_takes_over(tmp_path, monkeypatch):
    monkeypatch.setenv("AOTC_HIP_LIBRARY", "absent.so")
    bundle = affine_bundle(tmp_path / "both", "gfx1031", "cpu")
    model = aotc.load(bundle)
    assert model.target == "cpu"
    assert model.skipped.startswith("gfx1031: the HIP library absent.so could not be loaded")
    assert_affine(model)
    with pytest.raises(aotc.Error, match=r"absent\.so"):
        aotc.load(bundle, target="gfx1031")
    with pytest.raises(aotc.Error, match='no target "armv8"\n  It has gfx1031, cpu'):
        aotc.load(bundle, target="armv8")


@pytest.mark.parametrize(
    ("variable", "cards", "expected"),
    [
        (
            "AOTC_HIP_LIBRARY",
            "gfx1036:1,gfx1031:20",
            "AMD card 1 is a gfx1031 .* 40 compute .* --target gfx1031",
        ),
        ("AOTC_HIP_LIBRARY", "gfx803", "AMD card 0 is a gfx803 .* not supported"),
        ("AOTC_CUDA_LIBRARY", "sm_103:148", "NVIDIA card 0 is a sm_103 .* 148 compute .* --target sm_100"),
        ("AOTC_CUDA_LIBRARY", "", "NVIDIA: the driver finds no card"),
    ],
)
def test_targets_names_each_card(monkeypatch, capsys, variable, cards, expected):
    monkeypatch.setenv("AOTC_HIP_LIBRARY", "absent.so")
    monkeypatch.setenv(variable, str(stand_in_library()))
    monkeypatch.setenv("AOTC_EMULATOR_DEVICES", cards)
    targets()
    assert re.search(expected, capsys.readouterr().out)


def test_a_card_may_be_named_as_it_is_sold():
    names = ["AMD Radeon RX 6700 XT", "rx6750xt", "gfx1031", "GeForce RTX 4090"]
    assert [target.name for target in catalog.resolve(names)] == ["gfx1031", "sm_89"]


def test_cards_are_listed_from_sysfs(tmp_path):
    assert installed_cards(tmp_path) == []
    write_topology(tmp_path)
    assert installed_cards(tmp_path) == [Card("gfx1031", 40)]


@needs_hip
class TestRealHipRuntime:
    @pytest.mark.parametrize("override", [{}, {"HSA_OVERRIDE_GFX_VERSION": "10.3.0"}])
    @pytest.mark.parametrize("integrated", [False, True])
    def test_it_loads_the_bundle_and_takes_its_launches(self, example, tmp_path, override, integrated):
        done = execute(example, **mock_environment(tmp_path, integrated), **override)
        assert done.returncode == 0, done.stderr
        assert "ran on gfx1031" in done.stdout
        ours = [(grid, arguments[4]) for size, grid, arguments in dispatches(done.stderr) if size == 32]
        assert ours == [(32, 6), (32, 4)]
        assert cards_with_queues(done.stderr) == {int(integrated)}

    def test_every_run_reaches_the_card_whether_or_not_graphs_work(self, tmp_path):
        path = aotc.build(
            classifier(), tmp_path / "model", target="gfx1031", shapes={"image": (1, 3, 16, 16)}
        )
        script = f"""if True:
            import aotc, numpy
            model = aotc.load({str(path)!r})
            for _ in range(6):
                model.run(None, dict(image=numpy.zeros((1, 3, 16, 16), "f4")))"""
        done = execute(sys.executable, "-c", script, **mock_environment(tmp_path))
        assert done.returncode == 0, done.stderr
        counts = Counter(launch[:2] for launch in dispatches(done.stderr))
        ours = profile(aotc.load(path, emulate=True), {"image": np.zeros((1, 3, 16, 16), "f4")})
        wanted = Counter((32 * each.waves // each.workgroups, 32 * each.waves) for each in ours * 6)
        assert len(ours) >= 5 and all(counts[launch] == count for launch, count in wanted.items())

    @pytest.mark.parametrize(
        ("error", "message"), [(errno.EACCES, "no permission"), (errno.ENOENT, "no AMD GPU was found")]
    )
    def test_without_access_to_the_driver(self, example, tmp_path, error, message):
        done = execute(example, **mock_environment(tmp_path), MOCK_KFD_ERRNO=str(error))
        assert done.returncode == 1
        assert message in done.stderr

    def test_with_the_wrong_card(self, tmp_path):
        bundle = affine_bundle(tmp_path / "other", "gfx1032")
        done = execute(compile_c(bundle / "example.c", bundle), **mock_environment(tmp_path))
        assert done.returncode == 1
        assert "built for another card, gfx1032: card 0 is " in done.stderr
        assert "(gfx1031)" in done.stderr
