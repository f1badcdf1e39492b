import re

import pytest

from aotc.targets.gpu.emulator import stand_in_library
from tests.runtime.c_programs import HERE, compile_c, succeed
from tests.runtime.programs import affine_bundle

SCENARIOS = re.findall(r"^ +SCENARIO\((\w+)\);", (HERE / "scenarios.c").read_text(), re.MULTILINE)
ABOUT_THE_POOL = ("workers_sleep_and_leave", "forks", "affinity")
ON_ANY_DEVICE = [name for name in SCENARIOS if name not in ABOUT_THE_POOL]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return affine_bundle(tmp_path_factory.mktemp("c") / "cpu.aotc", external_weights=True)


@pytest.fixture(scope="module")
def on_cpu(bundle):
    return compile_c(HERE / "scenarios.c", bundle)


@pytest.fixture(scope="module")
def on_gpu(bundle):
    return compile_c(HERE / "scenarios.c", affine_bundle(bundle.with_name("gpu.aotc"), "gfx1031"))


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_on_the_cpu(on_cpu, scenario):
    succeed(on_cpu, scenario)


@pytest.mark.parametrize("scenario", ON_ANY_DEVICE)
def test_on_the_emulated_gpu(on_gpu, scenario):
    succeed(on_gpu, scenario, AOTC_HIP_LIBRARY=str(stand_in_library()))


def test_failed_allocations_are_survived_and_repeated_runs_make_none(bundle):
    succeed(compile_c(HERE / "scarcity.c", bundle, "-rdynamic"))


def test_ten_thousand_cycles_leak_nothing_and_the_library_unloads(bundle):
    succeed(compile_c(HERE / "unloading.c", bundle, "-rdynamic"), bundle / "lib/libaffine.so")
