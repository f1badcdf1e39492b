"""The whole build: from an ONNX model to a bundle."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import onnx

from aotc.accuracy.precision import Precision
from aotc.bundle.naming import c_identifier
from aotc.bundle.packing import check_request, write_bundle
from aotc.custom.definition import Operators, lookup
from aotc.dump import NO_DUMP, Dump, name_of
from aotc.frontend import Specialization, import_model
from aotc.ir import Graph
from aotc.ir.dtypes import Array
from aotc.passes.layout import choose_layouts
from aotc.passes.scales import fold_scales
from aotc.passes.state import keep_state
from aotc.passes.statistics import widen_statistics
from aotc.passes.unrolled_slices import open_unrolled_slices
from aotc.progress import Progress, silent
from aotc.pytorch import as_onnx
from aotc.targets import catalog
from aotc.targets.backend import Backend, build_program
from aotc.targets.cpu.backend import CpuBackend
from aotc.targets.gpu.backend import GpuBackend
from aotc.targets.program import Program
from aotc.tuning import tuner
from aotc.tuning.jobs import Device
from aotc.tuning.plans import Plan
from aotc.tuning.records import Records

if TYPE_CHECKING:
    import torch

# These suit every target. Each backend's `plan` has the rest.
PASSES = (widen_statistics, choose_layouts, fold_scales, open_unrolled_slices)


def build(
    model: "str | PathLike[str] | onnx.ModelProto | torch.nn.Module | torch.export.ExportedProgram",
    output: str | PathLike[str] | None = None,
    *,
    name: str | None = None,
    target: str | Sequence[str] = "cpu",
    os: str | None = None,
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    constants: Mapping[str, Array] | None = None,
    inputs: Mapping[str, Array] | Sequence[Mapping[str, Array]] | None = None,
    example_inputs: object = None,
    dynamic_shapes: object = None,
    state: Mapping[str, str] | None = None,
    ops: Operators | None = None,
    precision: str = "full",
    half_nodes: Collection[str] | None = None,
    max_error: float | None = None,
    static: bool = False,
    external_weights: bool = False,
    tune: float | None = None,
    records: str | PathLike[str] | None = None,
    scheduler: str | None = None,
    emulate: bool = False,
    threads: int | None = None,
    device: int | None = None,
    dump: str | PathLike[str] | None = None,
    progress: Progress = silent,
) -> Path:
    """Compiles a model into a bundle, and returns the bundle's folder."""
    targets = catalog.resolve(target, os)
    name = name or c_identifier(Path(model).stem if isinstance(model, str | PathLike) else "model")
    folder = Path(output or f"{name}.aotc")
    check_request(folder, name, os)
    samples = [inputs] if isinstance(inputs, Mapping) else inputs or []
    typical = samples[0] if samples else {}
    arithmetic = Precision(precision, half_nodes, max_error, samples)
    arithmetic.check(keeps_state=bool(state))
    search = tuner.Options(tune, scheduler, Device(emulate, threads, device))
    search.check(targets)
    known, stages = Records(records, must_exist=tune is None), Dump(dump)

    progress("Importing the model", 0, 1)
    sizes = {input_name: np.shape(array) for input_name, array in typical.items()}
    fixed = Specialization(dims or {}, shapes or {}, constants or {}, sizes)
    graph, signature = import_model(as_onnx(model, example_inputs, dynamic_shapes), fixed, lookup(ops))
    graph, signature = keep_state(stages.graph("import", graph), signature, state or {})
    graph = optimize(graph, progress, stages)

    plans = []
    for each in targets:
        lowered = arithmetic.apply(graph, signature, each, partial(_program, progress), progress, stages)
        stages.plan(lowered, backend_for(each, targets))
        plans.append(Plan(backend_for(each, targets), lowered))
    if tune is not None:
        tuner.tune(plans, signature, typical, known, search, progress)
    programs = [plan.program(plan.recorded_schedules(known), progress) for plan in plans]

    return write_bundle(
        folder,
        name,
        signature,
        programs,
        os=os,
        precision=arithmetic.name,
        accuracy=arithmetic.record,
        static=static,
        external_weights=external_weights,
        progress=progress,
    )


def optimize(graph: Graph, progress: Progress = silent, stages: Dump = NO_DUMP) -> Graph:
    for done, run_pass in enumerate(PASSES):
        progress("Optimizing the graph", done, len(PASSES))
        graph = stages.graph(name_of(run_pass), run_pass(graph))
    return graph


def backend_for(target: catalog.Target, beside: Sequence[catalog.Target] = ()) -> Backend:
    if not isinstance(target, catalog.Cpu):
        return GpuBackend(target)
    wider = [cpu for cpu in beside if isinstance(cpu, catalog.Cpu) and cpu.vector_bytes > target.vector_bytes]
    return CpuBackend(target, tuple(sorted(wider, key=lambda cpu: -cpu.vector_bytes)))


def _program(progress: Progress, graph: Graph, target: catalog.Target) -> Program:
    return build_program(graph, backend_for(target), progress)
