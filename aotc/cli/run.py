"""aotc run"""

import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from aotc.cli import options
from aotc.cli.display import duration, print_table, printable, progress_bar
from aotc.cli.opening import open_with_inputs, place
from aotc.errors import Error

if TYPE_CHECKING:
    from aotc.cli.arrays import Arrays


def run(
    bundle: options.Bundle,
    inputs: options.Inputs = None,
    output: Annotated[
        Path | None,
        Option("-o", "--output", metavar="OUT.npz", help="Saves the outputs; a folder for several samples."),
    ] = None,
    threads: options.Threads = None,
    device: options.Device = None,
    emulate: options.Emulate = False,
    target: options.OneTarget = None,
    dims: options.Dims = None,
    shapes: options.Shapes = None,
) -> None:
    """Runs a bundle once, and summarizes its outputs.

    \b
    aotc run model.aotc --inputs in.npz -o out.npz
    aotc run gpu.aotc --emulate --dim batch=2
    """
    from aotc.cli.arrays import write_arrays

    model, samples = open_with_inputs(bundle, inputs, dims, shapes, threads, device, target, emulate)
    several = len(samples) > 1
    paths = _output_paths(output, samples.labels) if output else []
    seconds = 0.0
    for index, feeds in enumerate(samples):
        with progress_bar() as progress, samples.naming(index):
            progress("Running", 0, 1)
            start = time.perf_counter()
            results = model.run(None, feeds)
            seconds += time.perf_counter() - start
        outputs = {entry.name: array for entry, array in zip(model.get_outputs(), results, strict=True)}
        if paths:
            write_arrays(paths[index], outputs)
        if several:
            print(printable(samples.labels[index]))
        _summarize(outputs)
        if several:
            print()
    took = "" if emulate else f" in {duration(seconds)}{'' if several else ', as a first run'}"
    print(f"Ran {f'{len(samples)} samples ' if several else ''}on {place(model, emulate)}{took}.")


def _output_paths(output: Path, labels: list[str]) -> list[Path]:
    """Several samples' outputs go into a folder, laid out as the samples are."""
    if len(labels) == 1:
        return [output]
    sources = [Path(label).resolve() for label in labels]
    root = Path(os.path.commonpath([source.parent for source in sources]))
    paths = [output / f"{source.relative_to(root).as_posix().removesuffix('.npz')}.npz" for source in sources]
    if (
        output.suffix == ".npz"
        or set(sources) & {path.resolve() for path in paths}
        or len(set(paths)) < len(paths)
    ):
        raise Error(
            f"the outputs of {len(labels)} samples cannot go to {output}\n  Give -o a folder of their own."
        )
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
    return paths


def _summarize(outputs: "Arrays") -> None:
    import numpy as np

    from aotc.bundle.naming import format_shape

    rows = [("output", "type", "shape", "min", "mean", "max")]
    for name, array in outputs.items():
        values = array.real.astype(np.float64)
        with np.errstate(all="ignore"):
            low, mean, high = (f"{f(values):.5g}" if array.size else "" for f in (np.min, np.mean, np.max))
        rows.append((name, array.dtype.name, format_shape(array.shape), low, mean, high))
    print_table(rows)
