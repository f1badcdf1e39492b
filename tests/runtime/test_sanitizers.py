"""The runtime and the generated code, compiled again from a bundle's src/ under the sanitizers."""

import pytest

from aotc.bundle.library import runtime_sources, runtime_units
from aotc.bundle.systems import Linux
from aotc.targets import catalog
from aotc.targets.rendering import C_FLAGS
from aotc.targets.toolchain import write_files
from models.table import MODELS
from tests.runtime.c_programs import CLANG, HERE, SHARED_HEADERS, needs, succeed
from tests.runtime.cases import SMALL, Case
from tests.runtime.programs import affine_bundle
from tests.runtime.test_c_interface import ON_ANY_DEVICE

pytestmark = [needs(CLANG), pytest.mark.parametrize("sanitizers", ["address,undefined", "thread"])]
# Without randomized addresses, some of which the sanitizers cannot work with.
SAME_ADDRESSES = ("setarch", "--addr-no-randomize")


def sanitized_program(main, bundle, sanitizers):
    """The bundle has external weights and one target, "cpu"."""
    folder, [cpu] = bundle / "objects", catalog.resolve("cpu")
    units = "".join(f'#include "{unit}"\n' for unit in runtime_units(Linux(cpu.arch)))
    write_files(folder, {**runtime_sources(), "runtime.c": units})
    machine = [flag for flag in cpu.flags if flag.startswith("-m") and not flag.startswith("-mtune")]
    compiler = [CLANG, *machine, *C_FLAGS, "-O0", "-w", "-gline-tables-only", "-fno-sanitize-recover=all"]
    compiler += [f"-fsanitize={sanitizers}"]
    host = bundle / "src/cpu/host.c"
    kernels = [path for path in bundle.glob("src/cpu/*.c") if path != host]
    succeed(*compiler, "-I.", "-c", *kernels, cwd=folder)
    flags = ["-D_GNU_SOURCE", "-DAOTC_ENTRY=aotc_entry_0", "-fwrapv", "-I.", f"-I{bundle}"]
    succeed(*compiler, *flags, "-c", "runtime.c", host, bundle / "src/model.c", cwd=folder)
    program = bundle / "lib" / main.stem  # beside the weights
    succeed(*compiler, main, SHARED_HEADERS, f"-I{bundle}/include", *folder.glob("*.o"), "-lm", "-o", program)
    return program


def test_the_runtime(tmp_path, sanitizers):
    bundle = affine_bundle(tmp_path / "out", external_weights=True)
    program = sanitized_program(HERE / "scenarios.c", bundle, sanitizers)
    for scenario in ON_ANY_DEVICE:
        succeed(*SAME_ADDRESSES, program, scenario)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*SMALL, *MODELS])
def test_generated_kernels(tmp_path, sanitizers, name):
    case = Case(name, tmp_path)
    program = sanitized_program(HERE / "crowd.c", case.build(external_weights=True), sanitizers)
    case.check(*SAME_ADDRESSES, program, extra=["8" if name in SMALL else "0"])
