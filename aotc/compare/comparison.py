"""Runs a bundle and onnxruntime on the same inputs."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import onnxruntime

from aotc.bundle.dtypes import TYPES
from aotc.bundle.loader import Model
from aotc.compare import reference
from aotc.compare.matching import Arrays, Verdict, judge
from aotc.compare.timing import is_busy, side_by_side
from aotc.errors import Error
from aotc.progress import Progress, silent


@dataclass(frozen=True)
class Comparison:
    verdicts: Sequence[Verdict]
    seconds: Mapping[str, float] | None  # a median run of "aotc" and of "onnxruntime"
    busy: bool = False  # whether other programs disturbed the timing

    @property
    def matches(self) -> bool:
        return all(verdict.matches for verdict in self.verdicts)


def compare(
    model_path: str | os.PathLike[str],
    model: Model,
    feeds: Arrays,
    *,
    constants: Arrays | None = None,
    seconds: float,
    progress: Progress = silent,
) -> Comparison:
    """`constants` are the inputs that the bundle was specialized on. With no `seconds`, nothing is timed."""
    progress("Running onnxruntime", 0, 1)
    session = reference.session(model_path, model.threads)
    names = [output.name for output in model.get_outputs()]
    if (expected_names := [output.name for output in session.get_outputs()]) != names:
        raise Error(
            f"the bundle was not built from {model_path}\n"
            f"  Its outputs are {', '.join(names)}, and the model's are {', '.join(expected_names)}."
        )
    # A file of inputs may hold the constants too.
    fixed = {entry.name for entry in session.get_inputs()} - {entry.name for entry in model.get_inputs()}
    own_feeds = {name: value for name, value in feeds.items() if name not in fixed}
    constants = constants or {}
    all_feeds = {**feeds, **_typed_constants(session, {*fixed, *constants}, {**feeds, **constants})}

    progress("Running the bundle", 0, 1)
    actual = dict(zip(names, model.run(None, own_feeds), strict=True))
    progress("Comparing", 0, 1)
    verdicts = judge(
        model_path, all_feeds, actual, reference.run(session, all_feeds), model.manifest.precision
    )
    if not seconds:
        return Comparison(verdicts, None)
    progress("Timing", 0, 1)
    if model.threads > 1:
        session = reference.fastest_session(model_path, model.threads, all_feeds)
    runners = {
        "aotc": partial(model.run, None, own_feeds),
        "onnxruntime": partial(session.run, None, all_feeds),
    }
    return Comparison(verdicts, side_by_side(runners, seconds), is_busy(model.threads))


def _typed_constants(session: onnxruntime.InferenceSession, names: set[str], values: Arrays) -> Arrays:
    if missing := sorted(names - set(values)):
        raise Error(
            f'the model takes input "{missing[0]}", and the bundle does not\n'
            f"  If it was built with --const {missing[0]}=VALUE, give that here too."
        )
    dtypes = {f"tensor({element.onnx_name})": element for element in TYPES.values()}
    inputs = [*session.get_inputs(), *session.get_overridable_initializers()]
    return {
        entry.name: values[entry.name].astype(dtypes[entry.type].numpy)
        for entry in inputs
        if entry.name in names
    }
