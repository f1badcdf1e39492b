"""python -m tests.fuzz: checks random graphs, and shrinks and prints those that fail."""

import argparse
import faulthandler
import resource
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import onnx

from tests.fuzz.checking import faults
from tests.fuzz.generator import THEMES, generate
from tests.fuzz.shrinking import shrink


def report(seed, case, fault, options):
    print(f"seed {seed} fails on {options.target}: {fault}", flush=True)
    if options.shrink:
        case = shrink(case, lambda smaller: faults([smaller], options.target)[0])
        print(faults([case], options.target)[0])
    print(case.text().replace(f"g{seed}_", "v"), end="\n\n", flush=True)
    if options.save:
        options.save.mkdir(parents=True, exist_ok=True)
        onnx.save(case.model(), options.save / f"{seed}.onnx")
        for sample in case.samples:
            np.savez(options.save / f"{seed}.{sample}.npz", **case.feeds(sample))


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument(
        "--target", default="cpu", help="as for `aotc build`, or TARGET:passes, or TARGET:half"
    )
    parser.add_argument("--seed", type=int, default=0, help="the first graph's")
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--theme", choices=THEMES, help="default: a mix")
    parser.add_argument("--together", type=int, default=20, help="how many graphs share a build")
    parser.add_argument("--shrink", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--stop", action="store_true", help="at the first fault")
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="for failing models and their inputs")
    options = parser.parse_args()
    faulthandler.enable()
    resource.setrlimit(resource.RLIMIT_DATA, (8 << 30,) * 2)  # an oracle that asks for more refuses its node
    end, failed, in_a_row, kinds = options.seed + options.count, 0, 0, Counter()
    for first in range(options.seed, end, options.together):
        seeds = range(first, min(first + options.together, end))
        cases = [generate(seed, options.theme) for seed in seeds]
        for seed, case, fault in zip(seeds, cases, faults(cases, options.target, kinds), strict=True):
            failed, in_a_row = (failed + 1, 0) if fault else (failed, in_a_row + 1)
            if fault:
                report(seed, case, fault, options)
        print(
            f"up to seed {seeds[-1]}: {failed} failed, the last {in_a_row} clean; {dict(kinds)}", flush=True
        )
        if failed and options.stop:
            break
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
