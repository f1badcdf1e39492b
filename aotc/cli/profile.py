"""aotc profile"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from aotc.cli import options
from aotc.cli.display import BUSY, counted, duration, note, print_table, progress_bar, quantity
from aotc.cli.opening import open_with_inputs, place

if TYPE_CHECKING:
    from aotc.profile.reports import Report


def profile(
    bundle: options.Bundle,
    as_json: options.Json = False,
    top: Annotated[int | None, Option(metavar="N", min=0, help="Lists only the N slowest kernels.")] = None,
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
    seconds: Annotated[float, Option(metavar="S", min=0, help="How long to time for.")] = 1.0,
) -> None:
    """Shows where a bundle's time goes, kernel by kernel.

    Each kernel is set beside this machine's measured limits. With --emulate, a GPU's instructions are
    counted, and its times are estimates.

    \b
    aotc profile model.aotc --threads 1 --top 10
    aotc profile gpu.aotc --emulate --json
    """
    from aotc.cli.arrays import write_arrays
    from aotc.profile import reports

    model, samples = open_with_inputs(bundle, inputs, dims, shapes, threads, device, target, emulate)
    if len(samples) > 1:
        note(f"Profiling the first of the {len(samples)} samples, {samples.labels[0]}.")
    feeds = samples[0]
    if output:
        names = [entry.name for entry in model.get_outputs()]
        write_arrays(output, dict(zip(names, model.run(None, feeds), strict=True)))
    with progress_bar() as progress:
        if emulate:
            report = reports.emulated_report(model, feeds, progress)
        else:
            report = reports.timed_report(model, feeds, seconds, progress)
    reports.remember(model.manifest, report)
    if report.get("busy"):
        note(BUSY)
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        (_print_counts if emulate else _print_times)(report, top, place(model, emulate))


def _print_times(report: "Report", top: int | None, where: str) -> None:
    kernels, limits = sorted(report["kernels"], key=lambda kernel: -kernel["seconds"]), report["limits"]
    heading = ("time", "share", "GFLOP/s", "GB/s", "of limit")
    rows = [(*_figures([k]), k["bound"] or "", k["kind"], ", ".join(k["nodes"])) for k in kernels[:top]]
    if rows:
        print_table([(*heading, "bound", "kind", "ONNX nodes"), *rows], right=range(5), clip=True)
        print()
    totals = [(*_figures(part), f"{counted(len(part), 'kernel')}", kind) for kind, part in _by_kind(kernels)]
    print_table([(*heading, "", "kind"), *totals], right=range(6))
    print(
        f"\nA run takes {duration(report['run_seconds'])} on {where}, "
        f"and its kernels {duration(report['kernel_seconds'])}."
    )
    if limits:
        print(
            f"This machine's limits are {limits['flops_per_second'] / 1e9:.0f} GFLOP/s in fp32, and "
            f"{limits['memory_bytes_per_second'] / 1e9:.0f} GB/s from memory. "
            "Fast algorithms and integers can pass 100%."
        )


def _figures(kernels: Sequence[dict[str, Any]]) -> tuple[str, ...]:
    seconds, share, flops, moved, floor = (
        sum(kernel[key] or 0 for kernel in kernels)
        for key in ("seconds", "share", "flops", "bytes_moved", "floor_seconds")
    )
    giga = (seconds or 1) * 1e9
    of_limit = f"{floor / seconds:.0%}" if floor and seconds else "-"
    return (
        duration(seconds),
        f"{share:.1%}",
        f"{flops / giga:.0f}" if flops else "-",
        f"{moved / giga:.1f}",
        of_limit,
    )


def _by_kind(kernels: Sequence[dict[str, Any]]) -> list[tuple[str, Sequence[dict[str, Any]]]]:
    kinds: dict[str, list[dict[str, Any]]] = {}
    for kernel in kernels:
        kinds.setdefault(kernel["kind"], []).append(kernel)
    return [*sorted(kinds.items(), key=lambda item: -sum(k["share"] for k in item[1])), ("all", kernels)]


def _print_counts(report: "Report", top: int | None, where: str) -> None:
    launches = sorted(report["kernels"], key=lambda launch: -launch["estimated_seconds"])
    heading = (
        *("estimate", "share", "ALU", "LDS", "memory", "scalar", "conflicts", "loaded", "stored"),
        *("coalesced", "registers", "occupancy", "waves", "CUs", "kind", "ONNX nodes"),
    )
    rows = [
        (
            duration(launch["estimated_seconds"]),
            f"{launch['share']:.1%}",
            *(quantity(launch[f"{unit}_instructions"]) for unit in ("alu", "lds", "memory", "scalar")),
            f"{launch['lds_conflict_cycles'] / (launch['lds_cycles'] or 1):.0%}",
            quantity(launch["bytes_loaded"], "B"),
            quantity(launch["bytes_stored"], "B"),
            f"{launch['coalescing']:.0%}",
            *(f"{launch[key]:g}" for key in ("registers", "occupancy", "waves", "compute_units_filled")),
            launch["kind"],
            ", ".join(launch["nodes"]),
        )
        for launch in launches[:top]
    ]
    if rows:
        print_table([heading, *rows], right=range(len(heading) - 2), clip=True)
        print()
    totals = [
        (
            duration(sum(launch["estimated_seconds"] for launch in part)),
            f"{sum(launch['share'] for launch in part):.1%}",
            quantity(sum(launch["vector_instructions"] for launch in part)),
            str(len(part)),
            kind,
        )
        for kind, part in _by_kind(launches)
    ]
    print_table([("estimate", "share", "vector instructions", "launches", "kind"), *totals], right=range(4))
    print(f"\nCounted on {where}. The times are a model's estimates from those counts: no card was timed.")
