"""Checks the operators and the zoo on this machine's GPU, and times the zoo beside PyTorch on it."""

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import aotc
from aotc.compare.comparison import compare
from aotc.compare.timing import side_by_side
from aotc.targets import cards
from aotc.targets.gpus import GPUS
from aotc.targets.present import usable_cards
from models import zoo
from models.inputs import Feeds
from models.sources import Export
from models.table import MODELS

_SIDES = ("aotc", "eager", "compiled")
_TESTS = (
    "tests/kernels",
    *(f"tests/gpu/test_{name}.py" for name in ("attention", "narrow_weights", "products", "reductions")),
    *(f"tests/frontend/test_{name}.py" for name in ("compiled_cases", "microsoft", "traps")),
)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m models.card", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MODEL", help="by default, the whole zoo")
    parser.add_argument("--precision", choices=("full", "half"), default="full")
    parser.add_argument("--seconds", type=float, default=3, help="of timing, for each model")
    parser.add_argument("--no-operators", action="store_true", help="leave out the kernel and operator tests")
    parser.add_argument(
        "--emulate", choices=GPUS, metavar="TARGET", help="check that target, and time nothing"
    )
    options = parser.parse_args()

    card = next(iter(usable_cards()), None)
    if not (target := options.emulate or (card and card.target)):
        reasons = (f"  {each.vendor}: {each.problem or 'no card is supported.'}" for each in cards.survey())
        print("Skipped: this machine has no GPU that aotc can use.", *reasons, sep="\n")
        return 0
    print(f"{target}, on {card.name if card and not options.emulate else 'the emulator'}", flush=True)

    failed = not options.no_operators and not _operators_pass(target, bool(options.emulate))
    print(f"{'model':24}{'verdict':10}" + "".join(f"{side + ' ms':>13}" for side in _SIDES) + "  gain")
    for name in options.names or MODELS:
        try:
            matches, seconds = _check_and_time(name, target, options)
        except aotc.Error as error:
            print(f"{name:24}error: {error}", flush=True)
            failed = True
            continue
        times = "".join(
            f"{1e3 * seconds[side]:13.3f}" if side in seconds else f"{'-':>13}" for side in _SIDES
        )
        gain = f"  {seconds['compiled'] / seconds['aotc']:.2f}x" if "compiled" in seconds else ""
        print(f"{name:24}{'match' if matches else 'MISMATCH':10}{times}{gain}", flush=True)
        failed |= not matches
    return int(failed)


def _operators_pass(target: str, is_emulated: bool) -> bool:
    variables = {"AOTC_CARD": target, "AOTC_CARD_EMULATED": "1" if is_emulated else ""}
    selection = ["-m", "", "-k", f"{target} or gpu", *_TESTS]
    command = [sys.executable, "-m", "pytest", "-q", "-n", "auto", *selection]
    return not subprocess.run(command, cwd=Path(__file__).parents[1], env=os.environ | variables).returncode


def _check_and_time(name: str, target: str, options: argparse.Namespace) -> tuple[bool, dict[str, float]]:
    path, feeds = zoo.fetch(name)[0], zoo.feeds(name)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        bundle = aotc.build(path, Path(folder, "model"), target=target, precision=options.precision)
        model = aotc.load(bundle, emulate=bool(options.emulate))
        matches = compare(path, model, feeds, seconds=0).matches
        if options.emulate:
            return matches, {}
        runners = _in_pytorch(name, feeds, options.precision)
        runners["aotc"] = partial(model.run, None, feeds)
        return matches, dict(side_by_side(runners, options.seconds))


def _in_pytorch(name: str, feeds: Feeds, precision: str) -> dict[str, Callable[[], object]]:
    """Nothing for a model that is published only as ONNX."""
    source = zoo.find(name).source
    if not isinstance(source, Export) or not importlib.util.find_spec("torch"):
        return {}
    from models import card_peers  # imports torch

    return card_peers.runners(source, feeds, half=precision == "half")


if __name__ == "__main__":
    sys.exit(main())
