"""Builds cases and runs them on every sample."""

import json
import tempfile
from collections import Counter
from pathlib import Path

import aotc
from aotc.frontend import Specialization, import_model
from aotc.ir import evaluate
from aotc.pipeline import backend_for, optimize
from aotc.targets import catalog
from tests.fuzz.case import Case
from tests.fuzz.oracles import mismatch

# A target with this after its name compiles nothing: NumPy evaluates the graph that its passes leave.
PASSES = ":passes"


def faults(cases, target, kinds=None):
    """For each case, what is wrong with it or None. They share one build, unless that raises an error.

    `kinds` counts the kernels built.
    """
    try:
        samples = _run(Case.side_by_side(cases), target, Counter() if kinds is None else kinds)
    except Exception as error:  # the graphs are valid, so even an `aotc.Error` is a fault
        if len(cases) == 1:
            return [f"{type(error).__name__}: {error}"]
        alone = [fault for case in cases for fault in faults([case], target, kinds)]
        return alone if any(alone) else [f"only beside the others, {error!r}", *alone[1:]]

    def first_fault(case):
        verdicts = (mismatch(case, k, [y[name] for name in case.outputs]) for k, y in enumerate(samples))
        return next(filter(None, verdicts), None)

    return list(map(first_fault, cases))


def _run(case, target, kinds):
    run = _evaluator(case, target.removesuffix(PASSES)) if PASSES in target else _bundle(case, target, kinds)
    return [dict(zip(case.outputs, run(case.feeds(k)), strict=True)) for k in case.samples]


def _bundle(case, target, kinds):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        bundle = aotc.build(case.model(), Path(folder, "fuzz.aotc"), target=target, inputs=case.feeds(0))
        manifest = json.loads((bundle / "manifest.json").read_text())
        kinds.update(kernel["kind"] for kernel in manifest["kernels"][target])
        model = aotc.load(bundle, threads=2, emulate=target in catalog.GPUS)
    return lambda feeds: model.run(None, feeds)


def _evaluator(case, target):
    typical = {name: x.shape for name, x in case.feeds(0).items()}
    graph, signature = import_model(case.model(), Specialization(typical=typical))
    graph, _ = backend_for(catalog.resolve(target)[0]).plan(optimize(graph))
    return lambda feeds: evaluate.run(graph, [feeds[spec.name] for spec in signature.inputs])
