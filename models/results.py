"""What a benchmark finds, as a table and as JSON."""

import json
from collections import defaultdict
from dataclasses import asdict, astuple, dataclass, field
from statistics import geometric_mean

from rich.table import Table

from models.inputs import Size


@dataclass(frozen=True)
class Timing:
    threads: int
    aotc_seconds: float
    onnxruntime_seconds: float
    openvino_seconds: float | None  # None where it is absent, or refuses the model
    floor_seconds: float

    @property
    def speedup(self) -> float:
        return self.onnxruntime_seconds / self.aotc_seconds


@dataclass(frozen=True)
class Result:
    name: str
    size: Size
    matches: bool
    cold_build_seconds: float | None
    timings: list[Timing]


@dataclass
class Report:
    results: list[Result] = field(default_factory=list)
    errors: dict[str, str] = field(default_factory=dict)  # by model

    def mean_speedups(self) -> dict[int, float]:
        """By number of threads. The speed of a wrong answer does not count."""
        speedups = defaultdict(list)
        for result in self.results:
            for timing in result.timings if result.matches else []:
                speedups[timing.threads].append(timing.speedup)
        return {threads: geometric_mean(values) for threads, values in speedups.items()}

    def exit_status(self) -> int:
        return 2 if self.errors else 0 if all(result.matches for result in self.results) else 1

    def json(self) -> str:
        return json.dumps(asdict(self) | {"mean_speedups": self.mean_speedups()}, indent=2)

    def table(self) -> Table:
        cold = any(result.cold_build_seconds is not None for result in self.results)
        table = Table(box=None, collapse_padding=True, pad_edge=False)
        table.add_column("model", no_wrap=True)
        headings = ["size", "threads", "aotc\nms", "ORT\nms", "OpenVINO\nms", "floor\nms", "speedup"]
        for heading in headings + (["build\ns"] if cold else []):
            table.add_column(heading, justify="right")
        for result in self.results:
            about = [result.name, f"{result.size.batch}x{result.size.length}"]
            build = [f"{result.cold_build_seconds:.1f}"] if cold else []
            for timing in result.timings:
                times = [f"{1e3 * seconds:.4g}" if seconds else "-" for seconds in astuple(timing)[1:]]
                speedup = f"{timing.speedup:.2f}x" if result.matches else "WRONG"
                table.add_row(*about, str(timing.threads), *times, speedup, *build)
                about, build = ["", ""], []
        for name in self.errors:
            table.add_row(name, "", "error")
        table.add_row()
        count = sum(result.matches for result in self.results)
        for threads, mean in self.mean_speedups().items():
            table.add_row(f"geometric mean of {count}", "", str(threads), "", "", "", "", f"{mean:.2f}x")
        return table
