"""aotc run"""

import time
from pathlib import Path
from typing import Annotated

from typer import Option

from aotc.cli import options
from aotc.cli.display import duration, print_table, progress_bar
from aotc.cli.opening import open_with_inputs, place


def run(
    bundle: options.Bundle,
    inputs: options.Inputs = None,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="OUT.npz", help="Saves the outputs.")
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
    import numpy as np

    from aotc.bundle.naming import format_shape
    from aotc.cli.arrays import write_arrays

    model, feeds = open_with_inputs(bundle, inputs, dims, shapes, threads, device, target, emulate)
    with progress_bar() as progress:
        progress("Running", 0, 1)
        start = time.perf_counter()
        results = model.run(None, feeds)
        seconds = time.perf_counter() - start

    outputs = {entry.name: array for entry, array in zip(model.get_outputs(), results, strict=True)}
    if output:
        write_arrays(output, outputs)
    rows = [("output", "type", "shape", "min", "mean", "max")]
    for name, array in outputs.items():
        values = array.real.astype(np.float64)
        with np.errstate(all="ignore"):
            low, mean, high = (f"{f(values):.5g}" if array.size else "" for f in (np.min, np.mean, np.max))
        rows.append((name, array.dtype.name, format_shape(array.shape), low, mean, high))
    print_table(rows)
    print(f"Ran on {place(model, emulate)}{'' if emulate else f' in {duration(seconds)}, as a first run'}.")
