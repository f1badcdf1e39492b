"""Whole models on other processors and systems."""

import platform

import pytest

from tests.runtime.c_programs import HERE, RASPBERRY_PI, compile_c, needs, needs_arm, needs_wine
from tests.runtime.cases import SMALL, Case

ZOO = ("resnet50", "minilm_l6", "silero_vad")


@pytest.fixture(params=[*SMALL, *(pytest.param(name, marks=pytest.mark.slow) for name in ZOO)])
def case(request, tmp_path):
    return Case(request.param, tmp_path)


def program(case, **options):
    return compile_c(HERE / "from_files.c", case.build(**options))


@needs("qemu-x86_64")
@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64's C library")
def test_older_x86_processors(case):
    either = program(case, target=["x86-64-v3", "x86-64"])
    assert case.check("qemu-x86_64", "-cpu", "Haswell", either) == "x86-64-v3"
    assert case.check("qemu-x86_64", "-cpu", "Nehalem", either) == "x86-64"


@needs_arm
def test_a_raspberry_pi(case):
    assert case.check(*RASPBERRY_PI, program(case, target="armv8")) == "armv8"


@pytest.mark.slow
@needs_wine
@pytest.mark.parametrize("static", [False, True])
def test_windows(case, static, wine):
    assert case.check(*wine, program(case, target=["gfx1031", "cpu"], os="windows", static=static)) == "cpu"
