"""aotc compare"""

import json
import math
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import aotc
from aotc.cli import options
from aotc.cli.display import BUSY, counted, duration, note, print_table, progress_bar
from aotc.cli.opening import open_bundle, place

if TYPE_CHECKING:
    from aotc.compare.comparison import Comparison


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
    name: options.Name = None,
    targets: options.Targets = None,
    dims: options.Dims = None,
    shapes: options.Shapes = None,
    constants: options.Constants = None,
    precision: options.Precision = None,
    external_weights: options.ExternalWeights = False,
) -> None:
    """Checks a bundle's results and speed against onnxruntime's.

    The exit status is 1 where they do not match. With a BUNDLE, --target demands one of its targets, and
    --dim and --shape size the made-up inputs.

    \b
    aotc compare model.onnx
    aotc compare model.onnx gpu.aotc --emulate
    """
    from aotc.cli.arrays import choose_inputs, parse_constants, read_arrays
    from aotc.compare import comparison

    sizes, fixed_shapes, values = (
        options.parse_dims(dims),
        options.parse_shapes(shapes),
        parse_constants(constants),
    )
    given = read_arrays(inputs) if inputs else None
    if bundle:
        if name or precision or external_weights or len(targets or ()) > 1:
            raise aotc.Error(
                "--name, --precision, --external-weights and several targets are for a build, not a BUNDLE"
            )
        model = open_bundle(bundle, threads, device, targets[0] if targets else None, emulate)
        feeds = choose_inputs(model.manifest.signature, given, sizes, fixed_shapes)
    else:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            with progress_bar() as progress:
                bundle = aotc.build(
                    model_file,
                    Path(folder, "bundle"),
                    name=name,
                    target=targets or "cpu",
                    dims=sizes,
                    shapes=fixed_shapes,
                    constants=values,
                    inputs=given,
                    precision=precision or "full",
                    external_weights=external_weights,
                    progress=progress,
                )
            model = open_bundle(bundle, threads, device, None, emulate)
        feeds = choose_inputs(model.manifest.signature, given, {}, {})

    with progress_bar() as progress:
        result = comparison.compare(
            model_file,
            model,
            feeds,
            constants=values,
            seconds=0 if emulate else seconds,
            progress=progress,
        )
    if result.busy:
        note(BUSY)
    (_print_json if as_json else _print_text)(result, model, emulate)
    raise Exit(0 if result.matches else 1)


def _print_text(result: "Comparison", model: "aotc.Model", emulate: bool) -> None:
    from aotc.bundle.naming import format_shape

    rows = [
        ("output", "shape", "L2 error" if model.manifest.precision == "half" else "error", "tolerance", "")
    ]
    for verdict in result.verdicts:
        word = "ok" if verdict.matches else f"differs{': ' if verdict.problem else ''}{verdict.problem}"
        rows.append(
            (
                verdict.name,
                format_shape(verdict.shape),
                f"{verdict.error:.1e}",
                f"{verdict.tolerance:.1e}",
                word,
            )
        )
    print_table(rows)
    print()
    if result.seconds:
        ours, theirs = result.seconds["aotc"], result.seconds["onnxruntime"]
        print_table(
            [
                ("aotc", duration(ours), f"on {place(model, emulate)}"),
                ("onnxruntime", duration(theirs), f"on cpu with {counted(model.threads, 'thread')}"),
                ("speedup", f"{theirs / ours:.2f}x", ""),
            ]
        )
        print()
    verdict_text = "MATCH: the bundle agrees with" if result.matches else "MISMATCH: the bundle differs from"
    print(f"{verdict_text} onnxruntime, on {place(model, emulate)}.")


def _print_json(result: "Comparison", model: "aotc.Model", emulate: bool) -> None:
    seconds = result.seconds
    report = {
        "match": result.matches,
        "target": model.target,
        "precision": model.manifest.precision,
        "emulated": emulate,
        "threads": model.threads,
        "outputs": [
            # JSON has no infinity.
            vars(v) | {"error": v.error if math.isfinite(v.error) else None, "match": v.matches}
            for v in result.verdicts
        ],
        "latency_ms": seconds and {side: time * 1e3 for side, time in seconds.items()},
        "speedup": seconds and seconds["onnxruntime"] / seconds["aotc"],
    }
    print(json.dumps(report, indent=2))
