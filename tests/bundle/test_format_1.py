"""format_1.zip is a bundle from the first release. Never make it again: every later release must open it.

Its model gives `y = x + before`, and keeps `after = y * x` as the state `before`. Its target is x86-64.
"""

import json
import platform
import shutil
import sys

import numpy as np
import pytest

import aotc
from tests.runtime.c_programs import HERE, succeed
from tests.runtime.programs import affine_bundle, assert_affine


@pytest.fixture
def bundle(tmp_path):
    shutil.unpack_archive(HERE.parent / "bundle/format_1.zip", tmp_path / "kept.aotc")
    return tmp_path / "kept.aotc"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="its code is for x86-64")
def test_it_runs(bundle):
    model, feeds = aotc.load(bundle), {"x": np.array([[1, 2, 3]], np.float32)}
    assert [(x.name, x.shape) for x in model.get_inputs()] == [("x", ["batch", 3])]
    assert [model.run(None, feeds)[0].tolist() for _ in range(3)] == [
        [[1, 2, 3]],
        [[2, 6, 12]],
        [[3, 14, 39]],
    ]
    model.reset()
    assert model.run(None, feeds)[0].tolist() == [[1, 2, 3]]
    assert [step.kind for step in model.step_times(feeds)] == ["pointwise"] * 2
    with pytest.raises(aotc.Error, match="takes batch x 3"):
        model.run(None, {"x": [[1]]})


def test_it_can_be_inspected(bundle):
    report = succeed(sys.executable, "-m", "aotc.cli", "inspect", bundle, "--json")
    assert json.loads(report)["name"] == "kept"


def test_a_new_build_replaces_it(bundle):
    assert_affine(aotc.load(affine_bundle(bundle)))
    assert not list(bundle.rglob("*kept*"))
