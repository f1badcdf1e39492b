"""A profile as JSON, and the last one of each build, which `aotc inspect` draws."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from aotc.bundle.loader import Model
from aotc.bundle.manifest import Manifest
from aotc.cache import cache_dir, digest
from aotc.profile.timed import profile
from aotc.progress import Progress

Report = dict[str, Any]


def timed_report(model: Model, feeds: Mapping[str, Any], seconds: float, progress: Progress) -> Report:
    result = profile(model, feeds, seconds, progress)
    total = sum(kernel.seconds for kernel in result.kernels)
    return _heading(model, feeds, emulated=False) | {
        "threads": model.threads,
        "busy": result.busy,
        "run_seconds": result.run_seconds,
        "kernel_seconds": total,
        "limits": result.limits
        and {
            "flops_per_second": result.limits.flops_per_second,
            "memory_bytes_per_second": result.limits.memory_bytes_per_second,
            "bandwidths": sorted(result.limits.bandwidths.items()),
        },
        "kernels": [
            vars(kernel)
            | {
                "share": kernel.seconds / (total or 1),
                "gflops_per_second": kernel.flops / (kernel.seconds or 1) / 1e9,
                "gigabytes_per_second": kernel.bytes_moved / (kernel.seconds or 1) / 1e9,
                "floor_seconds": kernel.floor_seconds,
                "bound": kernel.bound,
            }
            for kernel in result.kernels
        ],
    }


def emulated_report(model: Model, feeds: Mapping[str, Any], progress: Progress) -> Report:
    from aotc.targets.gpu import profile as counting

    progress("Counting under the emulator", 0, 1)
    launches = counting.profile(model, feeds)
    total = sum(launch.estimated_seconds for launch in launches)
    return _heading(model, feeds, emulated=True) | {
        "estimated_seconds": total,
        "kernels": [asdict(each) | {"share": each.estimated_seconds / (total or 1)} for each in launches],
    }


def remember(manifest: Manifest, report: Report) -> None:
    path = _place(manifest, report["target"])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(report), encoding="utf-8")


def recall(manifest: Manifest, target: str) -> Report | None:
    try:
        return dict(json.loads(_place(manifest, target).read_bytes()))
    except (FileNotFoundError, ValueError):  # never profiled, or interrupted while it was written
        return None


def _place(manifest: Manifest, target: str) -> Path:
    # Not in the bundle, which may be read-only and is the same wherever it is built.
    return cache_dir() / "profiles" / f"{digest([manifest.build_id, target])[:32]}.json"


def _heading(model: Model, feeds: Mapping[str, Any], emulated: bool) -> Report:
    inputs = {name: list(array.shape) for name, array in feeds.items()}
    return {"name": model.manifest.name, "target": model.target, "emulated": emulated, "inputs": inputs}
