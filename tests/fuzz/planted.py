"""python -m tests.fuzz.planted: breaks a copy of the compiler in ten ways, and sees which the graphs find."""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Fault:
    path: str
    right: str
    wrong: str
    # Where to look. The mix of themes on "cpu" draws the same kinds of graph, and takes longer.
    theme: str
    target: str = "cpu"


_CPU, _GPU = "targets/cpu/templates", "targets/gpu/templates"
FAULTS = {
    "join_takes_the_inverse_axis": Fault(
        "passes/layout.py", "Concat(back[axis])", "Concat(order[axis])", "small_images", "cpu:passes"
    ),
    "padded_divisor_is_inverted": Fault(
        "passes/reciprocals.py", "or spread.op.valid != 1", "", "anything", "cpu:passes"
    ),
    "subtraction_commutes": Fault(
        "passes/scales.py", 'y.op.function in ("add", "mul") and ', "", "tokens", "cpu:passes"
    ),
    "reductions_fuse_across_axes": Fault(
        "passes/fusion.py", "node.op.axes == anchor.op.axes and ", "", "anything"
    ),
    "long_sum_keeps_its_stretch": Fault(f"{_CPU}/reduce_columns.c.j2", ", {{ total }} = 0;", ";", "anything"),
    "transposed_tiles_share_a_corner": Fault(
        f"{_CPU}/transposing.c.j2", " + first_inner;", ";", "large_images"
    ),
    "piece_of_a_row_ends_early": Fault(
        f"{_CPU}/pointwise.c.j2", "first + {{ piece }},", "first + {{ piece }} - 1,", "large_images"
    ),
    "batches_share_their_weights": Fault(
        f"{_CPU}/matmul.c.j2", "(batch * {{ g.panels }} + panel)", "panel", "small_images"
    ),
    "last_of_equal_extremes_wins": Fault(
        f"{_GPU}/reduce.c.j2", "other1 < {{ where }}", "other1 > {{ where }}", "anything", "gfx1031"
    ),
    "attention_total_never_fades": Fault(
        f"{_GPU}/attention.c.j2", "total[i] *= fading;", "", "tokens", "gfx1031"
    ),
}


def first_to_fail(fault, count):
    """The seed of a graph that fails with the fault and passes without it, or None."""
    with tempfile.TemporaryDirectory() as folder:
        for name in ("aotc", "models", "passes", "runtime_c", "targets", "tests"):
            shutil.copytree(ROOT / name, Path(folder, name), symlinks=True)
        source = (ROOT / fault.path).read_text()
        if fault.right not in source:
            sys.exit(f"error: {fault.path} no longer has `{fault.right}`; plant the fault anew")
        Path(folder, fault.path).write_text(source.replace(fault.right, fault.wrong, 1))
        return next((seed for seed in _failing(fault, folder, count) if _passes_without(fault, seed)), None)


def _failing(fault, folder, count):
    """A run stops at its first failure. That may be a false alarm, so the next goes on from there."""
    start = 0
    while start < count:
        done = _fuzz(fault, folder, start, count - start)
        if done.returncode < 0 or "Traceback" in done.stderr:
            sys.exit(f"error: the run itself failed\n{done.stderr}")
        seeds = list(map(int, re.findall(r"^seed (\d+) fails", done.stdout, re.MULTILINE)))
        yield from seeds
        start = max(seeds, default=count) + 1


def _passes_without(fault, seed):
    return _fuzz(fault, ROOT, seed, 1).returncode == 0


def _fuzz(fault, folder, seed, count):
    options = f"--target {fault.target} --theme {fault.theme} --seed {seed} --count {count} --together 10"
    command = [sys.executable, "-m", "tests.fuzz", *options.split(), "--stop", "--no-shrink"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz.planted", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {', '.join(FAULTS)}")
    parser.add_argument("--count", type=int, default=500, help="the most graphs to try on each")
    options = parser.parse_args()
    missed = 0
    for name in options.names or FAULTS:
        seed = first_to_fail(FAULTS[name], options.count)
        print(f"{name}: {'missed' if seed is None else f'found by graph {seed + 1}'}", flush=True)
        missed += seed is None
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
