"""A bundle's last profile, with one entry for each fused group."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from aotc.bundle.manifest import Manifest
from aotc.inspection.programs import Record
from aotc.profile.reports import recall


def last_profile(manifest: Manifest, target: str) -> Record | None:
    if not (report := recall(manifest, target)):
        return None
    groups = report.pop("kernels")
    if report["emulated"]:
        signature = manifest.signature
        typical = {s.name: list(e.shape) for s, e in zip(signature.inputs, signature.examples, strict=True)}
        groups = _by_group(groups, manifest.kernels[target], report["inputs"] == typical)
    return report | {
        "groups": [{key: value for key, value in each.items() if key != "nodes"} for each in groups]
    }


def _by_group(
    launches: Sequence[Record], steps: Sequence[Mapping[str, Any]], at_typical_sizes: bool
) -> list[Record]:
    """The emulator counts bytes, but operations are known only at the manifest's sizes."""
    groups: dict[int, Record] = {}
    upcoming = itertools.cycle(steps)  # a loop comes round again
    for launch in launches:
        step = next(step for step in upcoming if step["kernel"] == launch["kernel"])
        flops = step["flops"] if at_typical_sizes else 0
        group = groups.setdefault(step["group"], {"seconds": 0, "share": 0, "bytes_moved": 0})
        group["seconds"] += launch["estimated_seconds"]
        group["share"] += launch["share"]
        group["bytes_moved"] += launch["distinct_bytes"]
        group |= {"group": step["group"], "flops": flops}
    return list(groups.values())
