"""Measures, on Linux: start-up and memory from C, the overhead of a call from Python, and the thread pool."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
import onnx.parser
from rich.console import Console
from rich.table import Table

import aotc
from aotc.bundle.library import runtime_sources
from aotc.bundle.manifest import Manifest
from aotc.compare import reference
from aotc.targets.toolchain import run_cached
from models import zoo
from models.embedding import tensor_files
from models.table import MODELS

HERE = Path(__file__).parent


def c_program(*sources: str) -> Path:
    files = runtime_sources() | {path.name: path.read_text() for path in HERE.glob("*.[ch]")}
    return run_cached("program", ["cc", "-O2", "-D_GNU_SOURCE", "-rdynamic", *sources], files)


def medians(repeats: int, *command: object) -> list[float]:
    """Of each number that a new process prints."""
    rows = [subprocess.check_output(list(map(str, command))).split() for _ in range(repeats)]
    return [statistics.median(map(float, column)) for column in zip(*rows, strict=True)]


def start_up(name: str, bundle: Path, folder: Path, threads: int, repeats: int) -> list[str]:
    (model, inputs), feeds = zoo.fetch(name), zoo.feeds(name)
    manifest = Manifest.read(bundle)
    tensors = tensor_files.write(folder / "inputs", (feeds[x.name] for x in manifest.signature.inputs))
    functions = (f"{manifest.name}_{function}" for function in ("open", "run"))
    ours = medians(repeats, c_program("start_up.c"), bundle / manifest.library, *functions, tensors, threads)
    theirs = medians(repeats, sys.executable, HERE / "peer.py", model, inputs, threads)
    milliseconds = [f"{1e3 * seconds:.1f}" for seconds in (ours[0], ours[1], theirs[1])]
    return [name, *milliseconds, f"{ours[2] / 1e6:.0f}", f"{theirs[2] / 1e6:.0f}", f"{ours[3]:.0f}"]


def call_seconds(count: int, folder: Path) -> list[float]:
    """For a model that only negates `count` tiny inputs: through aotc, and through onnxruntime."""
    xs, ys = (", ".join(f"float[n] {stem}{k}" for k in range(count)) for stem in "xy")
    nodes = " ".join(f"y{k} = Neg(x{k})" for k in range(count))
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 20]> g ({xs}) => ({ys}) {{{nodes}}}')
    onnx.save(model, path := folder / "tiny.onnx")
    feeds = {f"x{k}": np.ones(4, np.float32) for k in range(count)}
    sessions = aotc.load(aotc.build(path, folder / "tiny.aotc"), threads=1), reference.session(path, 1)
    scopes = [{"run": session.run, "feeds": feeds} for session in sessions]
    return [min(timeit.repeat("run(None, feeds)", number=500, repeat=50, globals=s)) / 500 for s in scopes]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m models.embedding", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="zoo models; default: all")
    parser.add_argument("--threads", type=int, default=2, metavar="N", help="default: 2")
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="processes for each figure")
    parser.add_argument("--bundles", type=Path, metavar="DIR", help="has each NAME.aotc; default: build them")
    options = parser.parse_args()
    table = Table(
        "model", "open ms", "first result ms", "onnxruntime", "peak MB", "onnxruntime", "allocations"
    )
    with tempfile.TemporaryDirectory() as folder:
        for name in options.names or MODELS:
            bundle = (options.bundles or Path(folder)) / f"{name}.aotc"
            if not options.bundles:
                aotc.build(zoo.fetch(name)[0], bundle)
            table.add_row(*start_up(name, bundle.absolute(), Path(folder), options.threads, options.repeats))
        Console().print(table)
        for count in (1, 3):
            ours, theirs = (1e6 * seconds for seconds in call_seconds(count, Path(folder)))
            print(f"Python, {count} in and {count} out: {ours:.2f} us a call; onnxruntime {theirs:.2f}")
    pool = c_program("hand_over.c", "pool.c", "message.c", "processor.c", "system_posix.c", "system_linux.c")
    awake, asleep = medians(options.repeats, pool)
    print(
        f"A job reaches a second thread in {1e6 * awake:.2f} us, or {1e6 * asleep:.0f} us if that is asleep"
    )


if __name__ == "__main__":
    main()
