"""aotc compare"""

import json
import tempfile
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import aotc
from aotc.cli import options
from aotc.cli.display import BUSY, note, progress_bar
from aotc.cli.opening import open_bundle
from aotc.cli.verdicts import comparison_record, print_comparison, print_culprit

if TYPE_CHECKING:
    from aotc.cli.arrays import Arrays
    from aotc.compare.comparison import Comparer
    from aotc.compare.culprit import Culprit


def compare(
    model_file: options.ModelFile,
    bundle: Annotated[
        Path | None, Argument(metavar="BUNDLE", help="Default: one built for the occasion.")
    ] = None,
    as_json: options.Json = False,
    inputs: options.Inputs = None,
    threads: options.Threads = None,
    device: options.Device = None,
    emulate: options.Emulate = False,
    seconds: Annotated[
        float, Option(metavar="S", min=0, help="How long to time for; 0 for not at all.")
    ] = 2.0,
    culprit: Annotated[bool, Option(help="On a mismatch, finds the first node that departs.")] = True,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="DIR", help="Keeps the bundle that it builds.")
    ] = None,
    name: options.Name = None,
    targets: options.Targets = None,
    dims: options.Dims = None,
    shapes: options.Shapes = None,
    constants: options.Constants = None,
    precision: options.Precision = None,
    max_error: Annotated[float | None, Option(metavar="E", help="The accuracy budget of the build.")] = None,
    tune: Annotated[float | None, Option(metavar="SECONDS", help="Tunes the build first.")] = None,
    records: Annotated[Path | None, Option(metavar="FILE", help="Tuning records for the build.")] = None,
    external_weights: options.ExternalWeights = False,
) -> None:
    """Checks a bundle's results and speed against onnxruntime's.

    The exit status is 1 where they do not match. With a BUNDLE, --target demands one of its targets, and
    --dim and --shape size the made-up inputs.

    \b
    aotc compare model.onnx
    aotc compare model.onnx model.aotc --inputs samples/
    aotc compare model.onnx gpu.aotc --emulate
    """
    from aotc.cli import samples
    from aotc.cli.arrays import parse_constants
    from aotc.compare.comparison import Comparer

    sizes, fixed_shapes = options.parse_dims(dims), options.parse_shapes(shapes)
    values = parse_constants(constants)
    building = {
        "-o": output,
        "--name": name,
        "--precision": precision,
        "--max-error": max_error,
        "--tune": tune,
        "--records": records,
        "--external-weights": external_weights,
        "a second --target": len(targets or ()) > 1,
    }
    if bundle and (misplaced := [option for option, value in building.items() if value]):
        raise aotc.Error(f"{misplaced[0]} is for a build, and {bundle} is built\n  Leave out one of them.")
    given = samples.for_model(inputs, model_file) if inputs else None
    demanded = targets[0] if bundle and targets else None
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        if not bundle:
            with progress_bar() as progress:
                bundle = aotc.build(
                    model_file,
                    output or Path(folder, "bundle"),
                    name=name,
                    target=targets or "cpu",
                    dims=sizes,
                    shapes=fixed_shapes,
                    constants=values,
                    inputs=given,
                    precision=precision or "full",
                    max_error=max_error,
                    external_weights=external_weights,
                    tune=tune,
                    records=records,
                    threads=threads if tune else None,
                    device=device if tune else None,
                    emulate=emulate and bool(tune),
                    progress=progress,
                )
            sizes, fixed_shapes = {}, {}
        model = open_bundle(bundle, threads, device, demanded, emulate)
        given = given or samples.made_up(model.manifest.signature, sizes, fixed_shapes)
        reopen = partial(aotc.load, bundle, threads=threads, device=device, target=demanded, emulate=emulate)
        with progress_bar() as progress:
            progress("Starting onnxruntime", 0, 1)
            comparer, verdicts = Comparer(model_file, model, values, reopen), []
            for index, feeds in enumerate(given):
                progress("Comparing", index, len(given))
                with given.naming(index):
                    verdicts.append(comparer.verdicts(feeds, index))
            result = comparer.compare(verdicts, given[0], 0 if emulate else seconds, progress)

    if result.busy:
        note(BUSY)
    if not as_json:  # before the search, which takes several builds
        print_comparison(result, model, emulate, given.labels)
    found = None
    if culprit and not result.matches:
        found = _search(comparer, given[max(result.verdicts, key=lambda v: v.excess).sample], emulate)
    if as_json:
        print(json.dumps(comparison_record(result, model, emulate, given.labels, found), indent=2))
    elif found:
        print_culprit(found, comparer.rule.measure)
    raise Exit(0 if result.matches else 1)


def _search(comparer: "Comparer", feeds: "Arrays", emulate: bool) -> "Culprit":
    from aotc.compare.culprit import Culprit, find_culprit

    try:
        with progress_bar() as progress:
            return find_culprit(comparer, feeds, emulate, progress)
    except aotc.Error as error:  # the mismatch stands, and decides the exit status
        return Culprit(f"The search for the first node to depart failed: {error}")
