"""Every model of the zoo, built with no flags and an empty cache. `-s` shows what each build took."""

import os
import subprocess
import sys

import numpy as np
import pytest

import aotc
from aotc.compare.comparison import compare
from models import zoo
from models.table import EXTRA_MODELS, MODELS

pytestmark = pytest.mark.slow

# A process's peak memory starts at its parent's, so a small process stands between this one and the build.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_maxrss * 1024, usage.ru_utime + usage.ru_stime)
"""


def assert_matches(name, model, feeds):
    verdicts = compare(zoo.fetch(name)[0], model, feeds, seconds=0).verdicts
    assert [verdict for verdict in verdicts if not verdict.matches] == []
    assert all(0 not in verdict.shape for verdict in verdicts)


def other_size(name):
    entry = zoo.find(name)
    return {axis: {"batch": 2, "length": entry.length * 2 // 3 + 1}[axis] for axis in entry.open_axes}


@pytest.mark.parametrize("name", MODELS | EXTRA_MODELS)
def test_on_cpu(name, tmp_path):
    path, bundle = zoo.fetch(name)[0], tmp_path / "bundle"
    command = [sys.executable, "-c", MEASURE, sys.executable, "-m", "aotc.cli", "build", path, "-o", bundle]
    environment = os.environ | {"AOTC_CACHE_DIR": str(tmp_path / "cache")}
    peak, seconds = map(float, subprocess.check_output(command, env=environment).split())
    limit = 3 * path.stat().st_size + 500e6
    print(f"{name}: {seconds:.1f} processor seconds, {peak / 1e6:.0f} MB of {limit / 1e6:.0f} allowed")
    for size in ({}, other_size(name)):
        assert_matches(name, aotc.load(bundle), zoo.feeds(name, **size))
    assert peak <= limit


@pytest.mark.parametrize("name", EXTRA_MODELS)
def test_on_gpu(name, tmp_path):
    bundle = aotc.build(zoo.fetch(name)[0], tmp_path / "bundle", target="gfx1031")
    length = {"yolo_nms": 320, "minilm_l6_fp16": 33}.get(name)
    assert_matches(name, aotc.load(bundle, emulate=True), zoo.feeds(name, length=length))


def test_piper_with_its_noise(tmp_path):
    name = "piper_ljspeech_medium"
    feeds = zoo.feeds(name) | {"scales": np.float32([0.667, 1, 0.8])}
    assert_matches(name, aotc.load(aotc.build(zoo.fetch(name)[0], tmp_path / "bundle")), feeds)
