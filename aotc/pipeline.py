"""The whole build: from an ONNX model to a bundle."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

import onnx

from aotc.bundle.naming import c_identifier
from aotc.bundle.packing import check_request, write_bundle
from aotc.errors import Error
from aotc.frontend import Specialization, import_model
from aotc.ir import Graph
from aotc.ir.dtypes import Array
from aotc.passes.layout import choose_layouts
from aotc.passes.precision import halve_products, quantize_products
from aotc.passes.scales import fold_scales
from aotc.passes.state import keep_state
from aotc.progress import Progress, silent
from aotc.targets import catalog
from aotc.targets.backend import Backend, build_program
from aotc.targets.cpu.backend import CpuBackend
from aotc.targets.gpu.backend import GpuBackend

# These suit every target. Each backend's `plan` has the rest.
PASSES = (choose_layouts, fold_scales)
PRECISIONS = ("full", "half")


def build(
    model: str | PathLike[str] | onnx.ModelProto,
    output: str | PathLike[str] | None = None,
    *,
    name: str | None = None,
    target: str | Sequence[str] = "cpu",
    os: str | None = None,
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    constants: Mapping[str, Array] | None = None,
    inputs: Mapping[str, Array] | None = None,
    state: Mapping[str, str] | None = None,
    precision: str = "full",
    static: bool = False,
    external_weights: bool = False,
    progress: Progress = silent,
) -> Path:
    """Compiles a model into a bundle, and returns the bundle's folder."""
    targets = catalog.resolve(target, os)
    name = name or c_identifier("model" if isinstance(model, onnx.ModelProto) else Path(model).stem)
    folder = Path(output or f"{name}.aotc")
    check_request(folder, name, os)
    if precision not in PRECISIONS:
        raise Error(f'there is no precision "{precision}"\n  The precisions are {" and ".join(PRECISIONS)}.')

    progress("Importing the model", 0, 1)
    typical = {input_name: array.shape for input_name, array in (inputs or {}).items()}
    graph, signature = import_model(model, Specialization(dims or {}, shapes or {}, constants or {}, typical))
    graph, signature = keep_state(graph, signature, state or {})
    graph = optimize(graph, progress)
    programs = [
        build_program(at_precision(graph, each, precision), backend_for(each), progress) for each in targets
    ]

    return write_bundle(
        folder,
        name,
        signature,
        programs,
        os=os,
        precision=precision,
        static=static,
        external_weights=external_weights,
        progress=progress,
    )


def optimize(graph: Graph, progress: Progress = silent) -> Graph:
    for done, run_pass in enumerate(PASSES):
        progress("Optimizing the graph", done, len(PASSES))
        graph = run_pass(graph)
    return graph


def at_precision(graph: Graph, target: catalog.Target, precision: str) -> Graph:
    """A GPU's fastest 16-bit arithmetic is fp16, and a processor's is integer."""
    if precision == "full":
        return graph
    return quantize_products(graph) if isinstance(target, catalog.Cpu) else halve_products(graph)


def backend_for(target: catalog.Target) -> Backend:
    return CpuBackend(target) if isinstance(target, catalog.Cpu) else GpuBackend(target)
