"""Hand-written programs, so that the runtime and the bundle are tested apart from the compiler."""

from dataclasses import replace

import numpy as np

from aotc.bundle.library import runtime_sources
from aotc.bundle.packing import write_bundle
from aotc.signature import Example, Metadata, Signature, TensorSpec
from aotc.targets import catalog
from aotc.targets.gpu import amd
from aotc.targets.program import Program, Step
from aotc.targets.toolchain import run_cached

FLOAT32, INT64 = 1, 7
TABLE = np.array([10, 20, 30], np.float32)

# y = x * scale + TABLE, over rows of 3; picked = TABLE[index].
AFFINE = Signature(
    inputs=(TensorSpec("x", FLOAT32, ("batch", 3)), TensorSpec("index", INT64, (None,))),
    outputs=(TensorSpec("y", FLOAT32, ("batch", 3)), TensorSpec("picked", FLOAT32, (None,))),
    examples=(Example((2, 3)), Example((4,), 0, 2)),
    metadata=Metadata(producer_name="tests", custom_metadata_map={"labels": "a,b"}),
)

_BODIES = {
    "affine": "((float *)a[0].buffer)[i] = ((float *)a[1].buffer)[i] * *(float *)a[2].buffer"
    " + ((float *)a[3].buffer)[(unsigned)i % 3];",
    "pick": "int64_t k = ((int64_t *)a[1].buffer)[i]; if (k < 0 || k > 2) *(int *)a[2].buffer = 1, k = 0;"
    " ((float *)a[0].buffer)[i] = ((float *)a[3].buffer)[k];",
}
_CPU_KERNEL = """
static void NAME_work(const void *closure, int64_t begin, int64_t end, void *scratch) {
    const aotc_arg *a = closure;
    for (int64_t i = begin; i < end; i++) { BODY }
}
#ifndef _WIN32
__attribute__((weak, visibility("hidden")))
#endif
int NAME(aotc_pool *pool, const aotc_arg *a) {
    return pool->run(pool, NAME_work, a, a[4].size, 64, 128);
}
"""
_GPU_KERNEL = """
__attribute__((amdgpu_kernel, visibility("default"), amdgpu_flat_work_group_size(32, 32)))
void NAME(void *p0, void *p1, void *p2, void *p3, int64_t count) {
    const aotc_arg a[] = {{p0}, {p1}, {p2}, {p3}};
    int64_t i = __builtin_amdgcn_workgroup_id_x() * 32 + __builtin_amdgcn_workitem_id_x();
    if (i < count) { BODY }
}
"""
_CPU_CALL = """aotc_kernel affineSUFFIX, pickSUFFIX;
#define CALL(step, name, args) aotc_call(run, step, name##SUFFIX, args)"""
_GPU_CALL = (
    "#define CALL(step, name, args) aotc_launch(run, step, step, (args[4].size + 31) / 32, 32, 5, args)"
)
_AFFINE_HOST = """
    int64_t batch = run->inputs[0].shape[0], count = run->inputs[1].shape[0];
    if (count > 100) return aotc_refuse(run, "{{index}} has {} of at most {}", (int64_t[]){count, 100});
    void *y, *picked, *block;
    AOTC_TRY(aotc_reserve(run, 0, batch * 12, 0, &block));
    void *const *weights = run->weights;
    aotc_arg first[] = {{block}, {run->input_data[0]}, {weights[0]}, {weights[1]}, {.size = batch * 3}};
    AOTC_TRY(CALL(0, affine, first));
    AOTC_TRY(aotc_reserve(run, 0, batch * 48, batch * 12, &block));
    AOTC_TRY(aotc_output(run, 0, 2, (int64_t[]){batch, 3}, &y));
    AOTC_TRY(aotc_copy(run, y, block, batch * 12));
    AOTC_TRY(aotc_output(run, 1, 1, &count, &picked));
    aotc_arg second[] = {{picked}, {run->input_data[1]}, {run->fault}, {weights[1]}, {.size = count}};
    return CALL(1, pick, second);
"""


def host_program(body, target="cpu", preamble="", os=None, **fields):
    source = f'#include "program.h"\n{preamble}\naotc_status AOTC_ENTRY(aotc_run *run) {{{body}}}\n'
    empty = Program(catalog.resolve(target, os)[0], source, {}, {}, (), None, (), (), 0, (), ())
    return replace(empty, **fields)


def affine_program(target="cpu", scale=2.0, os=None):
    (resolved,) = catalog.resolve(target, os)
    on_gpu = isinstance(resolved, catalog.Gpu)
    kernel = _GPU_KERNEL if on_gpu else _CPU_KERNEL
    suffix = "" if on_gpu else f"_{target.replace('-', '_')}"  # the linker merges kernels of one name
    source = '#include "kernel.h"\n' + "".join(
        kernel.replace("NAME", name + suffix).replace("BODY", body) for name, body in _BODIES.items()
    )
    headers = {"kernel.h": runtime_sources()["kernel.h"]}
    if on_gpu:
        code = amd.link_code_object([amd.compile_object(source, target, headers)])
        fields = {"code_object": code, "gpu_kernels": tuple(_BODIES)}
    else:
        command = ["clang", *resolved.flags, "-O2", "-ffp-contract=off", "-c", "kernel.c"]
        fields = {"objects": (run_cached("kernel.o", command, {"kernel.c": source, **headers}),)}
    return host_program(
        _AFFINE_HOST,
        target,
        _GPU_CALL if on_gpu else _CPU_CALL.replace("SUFFIX", suffix),
        os,
        kernel_sources={"kernels.c": source},
        weights=(lambda: np.float32(scale), lambda: TABLE),
        blocks=1,
        faults=("an index is outside the table",),
        steps=tuple(Step(name + suffix, "test", (f"{name}_node",), 6, 48) for name in _BODIES),
        **fields,
    )


def affine_bundle(directory, *targets, name="affine", scale=2.0, **options):
    programs = [affine_program(target, scale, options.get("os")) for target in targets or ["cpu"]]
    return write_bundle(directory, name, AFFINE, programs, **options)


def affine_feeds(batch=2):
    return {"x": np.arange(batch * 3, dtype=np.float32).reshape(batch, 3), "index": np.array([2, 0])}


def assert_affine(model, batch=2, scale=2.0):
    feeds = affine_feeds(batch)
    y, picked = model.run(None, feeds)
    np.testing.assert_array_equal(y, feeds["x"] * np.float32(scale) + TABLE, strict=True)
    np.testing.assert_array_equal(picked, TABLE[[2, 0]], strict=True)
