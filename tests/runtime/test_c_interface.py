import re

import pytest

from aotc.bundle.library import runtime_sources, runtime_units
from aotc.bundle.systems import Linux
from aotc.targets.catalog import this_arch
from aotc.targets.gpu.emulator import stand_in_library
from aotc.targets.toolchain import write_files
from tests.runtime.c_programs import HERE, compile_c, execute, needs, succeed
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


def test_the_library_can_be_unloaded(bundle):
    succeed(compile_c(HERE / "unloading.c", bundle), bundle / "lib/libaffine.so")


@needs("cc")
@pytest.mark.parametrize("sanitizers", ["address,undefined", "thread"])
def test_the_runtime_is_clean_under_sanitizers(bundle, tmp_path, sanitizers):
    compiler = ["cc", f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all", "-D_GNU_SOURCE="]
    write_files(tmp_path, {"empty.c": "int main(void) {}"})
    if execute(*compiler, "empty.c", cwd=tmp_path).returncode or execute(tmp_path / "a.out").returncode:
        pytest.skip(f"cc has no working {sanitizers} sanitizer here")

    write_files(tmp_path, runtime_sources())
    sources = [*runtime_units(Linux(this_arch())), *bundle.glob("src/**/*.c")]
    options = [
        "-DAOTC_ENTRY=aotc_entry_0",
        "-I.",
        f"-I{bundle}",
        f"-I{bundle}/include",
        "-pthread",
        "-ldl",
        "-lm",
    ]
    succeed(*compiler, HERE / "scenarios.c", *sources, *options, cwd=tmp_path)
    (tmp_path / "affine.weights").symlink_to(bundle / "lib/affine.weights")
    for scenario in ON_ANY_DEVICE:
        succeed(tmp_path / "a.out", scenario)
