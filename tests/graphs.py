"""Graphs of primitives written as Python functions, compiled and checked against the NumPy evaluator."""

import dataclasses

import numpy as np
import onnx

import aotc
from aotc.bundle.packing import write_bundle
from aotc.ir import Builder, Tensor, dtypes, evaluate, indexing, ops
from aotc.ir import primitives as prim
from aotc.ir import symbolic as sym
from aotc.pipeline import backend_for, optimize
from aotc.progress import silent
from aotc.signature import Example, Signature, TensorSpec
from aotc.targets import catalog
from aotc.targets.backend import build_program, groups_in, write_sources
from tests.cards import GPU, is_emulated

TARGETS = ["cpu", "baseline", "wide", GPU]


def target_named(name):
    """ "baseline" is SSE2 or NEON. "wide" has AVX-512's tiles, in whatever instructions this machine has."""
    [cpu] = catalog.resolve("cpu")
    if name == "wide":
        return dataclasses.replace(cpu, vector_bytes=64, vector_registers=32)
    return catalog.baseline([cpu]) if name == "baseline" else catalog.resolve(name)[0]


def noise(*shape, seed=0, dtype=np.float32):
    values = np.random.default_rng([seed, *shape]).standard_normal(shape)
    if dtypes.is_integer(np.dtype(dtype)):
        low, high = dtypes.limits(np.dtype(dtype))
        return (
            np.random.default_rng([seed, *shape])
            .integers(max(low, -999), min(high, 999), shape, endpoint=True)
            .astype(dtype)
        )
    return values > 0 if dtype is bool else values.astype(dtype)


def weights(x, *shape, seed=1, dtype=None):
    values = noise(*shape, seed=seed, dtype=dtype or x.dtype)
    scale = np.prod(shape[:-1]) ** -0.5
    return ops.constant(
        x.builder, (values * scale).astype(values.dtype) if dtypes.is_float(values.dtype) else values
    )


def trace(function, *specs, **hints):
    """A spec is a shape, or a type and a shape. An axis given by name is open, and typically its hint."""
    builder, bound = Builder(), set()
    for position, spec in enumerate(specs):
        dtype, shape = spec if isinstance(spec, tuple) else (np.float32, spec)
        dims = [sym.size(size, hints.get(size, 16)) if isinstance(size, str) else size for size in shape]
        binds = []
        for dim in dims:
            binds.append(None if isinstance(dim, int) or dim in bound else dim.atom)
            bound.add(dim)
        builder.add(prim.Input(f"x{position}", tuple(binds)), (), np.dtype(dtype), dims)
    results = function(*builder.graph.inputs)
    return builder.graph.finish([results] if isinstance(results, Tensor) else results)


def inputs_for(graph, **sizes):
    shapes = [[sym.evaluate(dim, lambda atom: sizes[atom.name]) for dim in x.shape] for x in graph.inputs]
    return [
        noise(*shape, seed=k, dtype=x.dtype)
        for k, (x, shape) in enumerate(zip(graph.inputs, shapes, strict=True))
    ]


def sources_for(graph, target):
    """The whole build up to the C compiler."""
    backend = backend_for(target_named(target))
    graph, steps = backend.plan(optimize(graph))
    launches = {group: [] if 0 in group.output.shape else backend.lower(group) for group in groups_in(steps)}
    return write_sources(graph, steps, launches, backend)


class Compiled:
    def __init__(self, graph, target, folder, program=None):
        def spec(name, x):
            shape = tuple(size if isinstance(size, int) else None for size in x.shape)
            return TensorSpec(name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), shape)

        signature = Signature(
            tuple(spec(x.op.name, x) for x in graph.inputs),
            tuple(spec(f"y{position}", y) for position, y in enumerate(graph.outputs)),
            tuple(Example(indexing.typical(x.shape)) for x in graph.inputs),
        )
        self.graph, target = graph, target_named(target)
        self.program = program or build_program(optimize(graph), backend_for(target), silent)
        options = {"os": None, "static": False, "external_weights": False, "progress": silent}
        path = write_bundle(folder / "graph.aotc", "graph", signature, [self.program], **options)
        self.model = aotc.load(path, threads=2, emulate=is_emulated(target.name))

    @property
    def kinds(self):
        return [step.kind for step in self.program.steps]

    def run(self, *inputs):
        return self.model.run(None, {f"x{position}": x for position, x in enumerate(inputs)})

    def check(self, *inputs, tolerance=1e-5, **sizes):
        """On the given inputs, or on noise of the given sizes."""
        inputs = inputs or inputs_for(self.graph, **sizes)
        assert_close(self.run(*inputs), evaluate.run(self.graph, inputs), tolerance)


def assert_close(results, expected, tolerance=1e-5):
    """Integers exactly; floats within `tolerance` of the largest finite value, and alike where not finite."""
    for result, wanted in zip(results, expected, strict=True):
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
        if dtypes.is_float(wanted.dtype):
            result, wanted = result.astype(np.float64), wanted.astype(np.float64)
            largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            np.testing.assert_allclose(result, wanted, rtol=0, atol=tolerance * largest)
        else:
            np.testing.assert_array_equal(result, wanted)


def conv(x, outputs, window, *, stride=1, dilation=1, pad=0, groups=1, seed=1):
    """Channels first, as ONNX has it."""
    rank = len(window)
    op = prim.Conv((stride,) * rank, (dilation,) * rank, (pad,) * rank, groups)
    filters = weights(x, *window, x.shape[1] // groups, outputs, seed=seed)
    return ops.moveaxis(ops.conv(ops.moveaxis(x, 1, -1), filters, op, (pad,) * rank), -1, 1)


def softmax(x, axis=-1):
    exponentials = ops.exp(x - x.max(axis, keepdims=True))
    return exponentials / exponentials.sum(axis, keepdims=True)


def layer_norm(x, axes=-1):
    centred = x - x.mean(axes, keepdims=True)
    return centred / ops.sqrt((centred * centred).mean(axes, keepdims=True) + 1e-5)
