"""Builds a zoo model, checks it, and times it against onnxruntime and OpenVINO."""

import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import aotc
from aotc.compare.timing import side_by_side
from aotc.errors import Error
from aotc.profile import limits
from models import command, peers, zoo
from models.inputs import Feeds, Size
from models.results import Result, Timing

_ROUNDS = 10
MISMATCH = 1  # the exit status of `aotc compare`


@dataclass(frozen=True)
class Benchmark:
    threads: Sequence[int]
    seconds: float  # of timing, for each model and number of threads
    target: str
    precision: str
    cold: bool  # whether to build with an empty cache, and report how long that takes

    def run(self, name: str, size: Size) -> Result:
        model, inputs = zoo.fetch(name, size.batch, size.length)
        feeds = zoo.feeds(name, size.batch, size.length)
        with tempfile.TemporaryDirectory() as folder:
            bundle, cache = Path(folder, f"{name}.aotc"), Path(folder, "cache") if self.cold else None
            start = time.perf_counter()
            built = command.aotc(
                "build",
                model,
                "-o",
                bundle,
                "--target",
                self.target,
                "--precision",
                self.precision,
                cache=cache,
                quiet=True,
            )
            build_seconds = time.perf_counter() - start
            if built.returncode:
                raise Error(built.stderr.strip().removeprefix("error: "))
            compared = command.aotc(
                "compare", model, bundle, "--inputs", inputs, "--seconds", "0", quiet=True
            )
            if compared.returncode not in (0, MISMATCH):
                raise Error(compared.stderr.strip().removeprefix("error: "))
            timings = [self._time(model, bundle, feeds, threads) for threads in self.threads]
        return Result(name, size, not compared.returncode, build_seconds if self.cold else None, timings)

    def _time(self, model: Path, bundle: Path, feeds: Feeds, threads: int) -> Timing:
        ours = aotc.load(bundle, threads=threads)
        runners = {"aotc": lambda: ours.run(None, feeds), **peers.runners(model, feeds, threads)}
        medians = side_by_side(runners, self.seconds, _ROUNDS)
        floor = self._floor(ours, feeds)
        return Timing(threads, medians["aotc"], medians["onnxruntime"], medians.get("openvino"), floor)

    def _floor(self, model: aotc.Model, feeds: Feeds) -> float:
        """The model's own products at the peak fp32 rate, or its stored weights at the rate of reading."""
        steps = zip(model.manifest.kernels[model.target], model.step_times(feeds, 1), strict=True)
        work = {step["group"]: (time.flops, step["weight_bytes"]) for step, time in steps if time.calls}
        flops, weights = map(sum, zip(*work.values(), strict=True))
        return limits.measure(self.target, model.threads).floor(flops, weights)
