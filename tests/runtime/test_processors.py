import platform

import pytest

import aotc
from aotc.targets import catalog
from tests.runtime.c_programs import HERE, RASPBERRY_PI, compile_c, execute, needs, needs_arm, succeed
from tests.runtime.programs import affine_bundle, assert_affine


def test_cpu_is_this_machine(tmp_path):
    model = aotc.load(affine_bundle(tmp_path / "out"))
    assert (model.target, model.skipped, model.device) == ("cpu", "", None)
    assert_affine(model)


@pytest.mark.parametrize(
    ("names", "os", "message"),
    [
        (["gfx131"], None, r'no target "gfx131"\n  Did you mean gfx1031\?'),
        ([], None, "needs a target"),
        (["x86-64", "armv8"], None, "x86-64 and armv8 are of different architectures"),
        (["cpu"], "plan9", 'no system "plan9"'),
    ],
)
def test_impossible_targets_are_refused(names, os, message):
    with pytest.raises(aotc.Error, match=message):
        catalog.resolve(names, os)


@needs("qemu-x86_64")
@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64's C library")
class TestOlderProcessors:
    def test_the_first_target_that_can_run_does(self, tmp_path):
        bundle = affine_bundle(tmp_path / "out", "x86-64-v4", "x86-64-v3", "x86-64-v2", "x86-64")
        example = compile_c(bundle / "example.c", bundle)
        for processor, target in {
            "Haswell": "x86-64-v3",
            "Nehalem": "x86-64-v2",
            "core2duo": "x86-64",
        }.items():
            assert f"ran on {target}\ny: shape [2, 3], starts 10.125" in succeed(
                "qemu-x86_64", "-cpu", processor, example
            )

    def test_missing_instructions_are_named(self, tmp_path):
        bundle = affine_bundle(tmp_path / "out", "x86-64-v4")
        done = execute("qemu-x86_64", "-cpu", "Haswell", compile_c(bundle / "example.c", bundle))
        assert done.returncode == 1
        assert "this processor lacks: avx512bw, avx512cd, avx512dq, avx512f, avx512vl\n" in done.stderr


@needs_arm
class TestArm:
    def test_the_runtime_works(self, tmp_path):
        program = compile_c(HERE / "scenarios.c", affine_bundle(tmp_path / "out", "armv8"))
        for scenario in ("info", "outputs_feed_back", "bad_calls", "float_mode", "many_threads"):
            succeed(*RASPBERRY_PI, program, scenario)

    def test_a_machine_with_no_hip_library_says_so(self, tmp_path):
        bundle = affine_bundle(tmp_path / "out", "gfx1031", "armv8")
        (tmp_path / "why.c").write_text(
            '#include <stdio.h>\n#include "affine.h"\n'
            "int main(void) { affine_context *c; affine_open(0, &c); puts(affine_describe(c)->skipped); }"
        )
        why = succeed(*RASPBERRY_PI, compile_c(tmp_path / "why.c", bundle))
        assert why.startswith("gfx1031: no HIP library was found, and an AMD GPU needs one\n  Install it")
        assert "/opt/rocm/lib/libamdhip64.so.7" in why
