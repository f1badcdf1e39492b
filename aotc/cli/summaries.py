"""The parts of a bundle's description that `aotc build` and `aotc inspect` both print."""

from collections.abc import Mapping
from typing import Any

from aotc.bundle.dtypes import TYPES
from aotc.bundle.naming import format_shape
from aotc.cli.display import counted, print_table, printable
from aotc.signature import Signature

_MOST_LISTED = 8


def print_signature(signature: Signature) -> None:
    sides = {"  input": signature.inputs, "  output": signature.outputs}
    rows = [
        (side, spec.name, TYPES[spec.dtype].name, format_shape(spec.shape))
        for side, specs in sides.items()
        for spec in specs
    ]
    print_table([*rows, *(("  state", state.input, "from", state.output) for state in signature.states)])


def print_accuracy(accuracy: Mapping[str, Any]) -> None:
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
