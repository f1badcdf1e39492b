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
from tests.cards import is_emulated
from tests.fuzz.case import Case
from tests.fuzz.oracles import mismatch
from tests.fuzz.running import run_apart

# A target with this after its name compiles nothing: NumPy evaluates the graph that its passes leave.
PASSES = ":passes"
HALF = ":half"  # and with this, it builds with `--precision half`


def faults(cases, target, kinds=None):
    """For each case, what is wrong with it or None. They share one build, unless that fails as a whole.

    `kinds` counts the kernels built.
    """
    precision = "half" if target.endswith(HALF) else "full"
    try:
        together = Case.side_by_side(cases)
        samples = _run(together, target.removesuffix(HALF), precision, Counter() if kinds is None else kinds)
    except Exception as error:  # the graphs are valid, so even an `aotc.Error` is a fault
        if len(cases) == 1:
            return [f"{type(error).__name__}: {error}"]
        half = len(cases) // 2
        apart = faults(cases[:half], target) + faults(cases[half:], target)
        return apart if any(apart) else [f"only beside the next {len(cases) - 1}, {error!r}", *apart[1:]]

    def first_fault(case):
        results = ([y[name] for name in case.outputs] for y in samples)
        verdicts = (mismatch(case, k, arrays, precision) for k, arrays in enumerate(results))
        return next(filter(None, verdicts), None)

    return list(map(first_fault, cases))


def _run(case, target, precision, kinds):
    samples = list(map(case.feeds, case.samples))
    if target.endswith(PASSES):
        results = _evaluated(case.model(), samples, target.removesuffix(PASSES))
    else:
        results = _compiled(case.model(), samples, target, precision, kinds)
    return [dict(zip(case.outputs, arrays, strict=True)) for arrays in results]


def _compiled(model, samples, target, precision, kinds):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder, "fuzz.aotc")
        bundle = aotc.build(model, path, target=target, precision=precision, inputs=samples[0])
        manifest = json.loads((bundle / "manifest.json").read_text())
        kinds.update(kernel["kind"] for kernel in manifest["kernels"][target])
        return run_apart(bundle, samples, emulate=is_emulated(target))


def _evaluated(model, samples, target):
    typical = {name: x.shape for name, x in samples[0].items()}
    graph, signature = import_model(model, Specialization(typical=typical))
    graph, _ = backend_for(catalog.resolve(target)[0]).plan(optimize(graph))
    return [evaluate.run(graph, [feeds[spec.name] for spec in signature.inputs]) for feeds in samples]
