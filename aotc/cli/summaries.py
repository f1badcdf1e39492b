"""What `aotc build` and `aotc inspect` print of a model or a bundle."""

import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

from aotc.bundle.naming import format_shape
from aotc.cli.display import counted, print_table, printable, quantity

Record = Mapping[str, Any]

_MOST_LISTED = 8
_WIDTH = 100


def print_model(record: Record) -> None:
    opsets = ", ".join(f"{domain} {version}" for domain, version in record["opsets"].items())
    maker = f", from {record['producer']}" if record["producer"] else ""
    nodes = counted(sum(record["operators"].values()), "node")
    print(
        printable(f"{record['name']}: {nodes}, {quantity(record['parameters'])} parameters, {opsets}{maker}")
    )
    print_signature(record)
    print()
    _print_sizes(record)
    _print_list("Operators", (f"{name} {count}" for name, count in record["operators"].items()))
    for target, program in record["targets"].items():
        _print_program(f"It builds for {target} as", program)
    if record["problem"]:
        print("", *map(printable, f"It will not build: {record['problem']}".split("\n")), sep="\n")


def print_bundle(record: Record) -> None:
    files = record["files"]
    print(
        printable(
            f"{record['name']}: for {record['os']} on {record['arch']}, at {record['precision']} precision, "
            f"from aotc {record['aotc_version']}"
        )
    )
    print_signature(record)
    print()
    _print_sizes(record)
    large = filter(None, (record["library"], record["weights"]))
    _print_list(
        "Files", [*(f"{name} {quantity(files[name], 'B')}" for name in large), f"{len(files)} in all"]
    )
    print("Every checksum is right.")
    for target, program in record["targets"].items():
        _print_program(f"Target {target} has", program)
    if record["accuracy"]:
        print_accuracy(record["accuracy"])


def print_signature(record: Record) -> None:
    rows = [
        (f"  {side}", spec["name"], spec["dtype"], format_shape(spec["shape"]))
        for side in ("input", "output")
        for spec in record[f"{side}s"]
    ]
    print_table(
        [*rows, *(("  state", state["input"], "from", state["output"]) for state in record["states"])]
    )


def _print_sizes(record: Record) -> None:
    _print_list("Open dimensions", record["open_dimensions"] or ["none"])
    if record["open_dimensions"] and record["targets"]:
        inputs = [spec for spec in record["inputs"] if spec["typical_shape"] != spec["shape"]]
        sizes = [f"{spec['name']} {format_shape(spec['typical_shape'])}" for spec in inputs]
        _print_list("Figures are for", [*sizes[:_MOST_LISTED], *["..."] * (len(sizes) > _MOST_LISTED)])


def _print_program(opening: str, program: Record) -> None:
    kernels = counted(len(program["kernels"]), "fused kernel")
    print("\n" + printable(f"{opening} {kernels}, from {counted(program['distinct_kernels'], 'function')}."))
    _print_list("  Kernels", (f"{kind} {count}" for kind, count in program["kinds"].items()))
    print(f"  Work: {quantity(program['flops'], 'FLOP')} in products")
    arena, live = (quantity(program[key], "B") for key in ("arena_bytes", "peak_live_bytes"))
    print(f"  Memory: an arena of {arena}, of which at most {live} is live")


def _print_list(title: str, items: Iterable[str]) -> None:
    """Lines break only between items."""
    text = ", ".join(printable(item).replace(" ", "\0") for item in items) or "none"
    lines = textwrap.wrap(
        f"{title}: {text}", _WIDTH, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
    )
    print("\n".join(lines).replace("\0", " "))


def print_accuracy(accuracy: Record) -> None:
    for target, fit in accuracy["targets"].items():
        half, full = fit["half"], fit["full"]
        print(
            f"\nWithin {accuracy['max_error']:.1e} on {target}, {len(half)} of "
            f"{counted(len(half) + len(full), 'product')} can be half precision: "
            f"{fit['share']:.0%} of the multiply-adds."
        )
        guides = counted(fit["guiding_samples"], "sample")
        print(f"  The worst error is {fit['error']:.1e} on the {guides} that guided the choice,")
        if fit["held_out_samples"]:
            print(f"  and {fit['held_out_error']:.1e} on the {fit['held_out_samples']} held out.")
        else:
            print(
                "  and none is left to check it: each that was held out forced a change. Give more samples."
            )
        if fit["checked_on"] != target:
            print(f"  This machine has no {target}, so {fit['checked_on']} measured that, rounding alike.")
        precision, nodes = ("full", full) if len(full) <= len(half) else ("half", half)
        if nodes:
            print(f"  At {precision} precision:")
            print(*(f"    {printable(node)}" for node in nodes[:_MOST_LISTED]), sep="\n")
        if nodes[_MOST_LISTED:]:
            print(f'    and {len(nodes) - _MOST_LISTED} more, under "accuracy" in manifest.json')
