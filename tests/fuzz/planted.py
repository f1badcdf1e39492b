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


FAULTS = {
    "any_fill_joins_a_convolution": Fault(
        "passes/convs.py", " or ops.pad(source, before, after).op != x.op", "", "small_images", "cpu:passes"
    ),
    "bias_is_not_scaled": Fault("passes/scales.py", "+ bias * amount", "+ bias", "tokens", "cpu:passes"),
    "bias_merges_after_a_scale": Fault(
        "passes/merge_products.py", " and end is product", "", "tokens", "gfx1031:passes"
    ),
    "slot_is_reused_a_step_early": Fault("passes/memory.py", "[1] < span[0]", "[1] <= span[0]", "anything"),
    "total_goes_along_any_row": Fault("passes/fusion.py", " and own_row", "", "anything"),
    "band_ignores_dilation": Fault("passes/bands.py", " - 1) * dilations[0]", " - 1)", "large_images"),
    "depthwise_reads_past_the_last_line": Fault(
        "targets/cpu/templates/depthwise.c.j2", "+ {{ i }}) <", "+ {{ i }}) <=", "small_images"
    ),
    "attention_keeps_the_first_keys": Fault(
        "targets/cpu/templates/attention.c.j2", "*prepared != batch + 1", "!*prepared", "tokens"
    ),
    "winograd_ignores_dilation": Fault(
        "targets/cpu/templates/winograd.c.j2", "row += {{ image.dilations[0] }}", "row++", "small_images"
    ),
    "later_taps_restart_the_sum": Fault(
        "targets/cpu/templates/panels.j2", ".accumulates = tap || k", ".accumulates = k > 0", "small_images"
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
        done = _fuzz(fault, folder, 0, count)
    if done.returncode < 0 or "Traceback" in done.stderr:
        sys.exit(f"error: the run itself failed\n{done.stderr}")
    seeds = list(map(int, re.findall(r"^seed (\d+) fails", done.stdout, re.MULTILINE)))
    return next((seed for seed in seeds if _fuzz(fault, ROOT, seed, 1).returncode == 0), None)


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
