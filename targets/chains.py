"""Merges runs of groups, each the only user of the one before, where a target has a template for them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from aotc.ir import Graph
from aotc.ir import primitives as prim
from aotc.passes.groups import Chain, Group, HostStep, Step

# Takes a group, and a function that gives the only user of a group's output if it has just one.
Matcher = Callable[[Group, Callable[[Group], Group | None]], Chain | None]


def merge_chains(graph: Graph, steps: Sequence[Step], match: Matcher) -> list[Step]:
    """A chain runs where its last stage did."""
    uses = Counter([*graph.outputs, *(x for step in steps for x in step.inputs)])
    users = {x: step for step in steps for x in step.inputs if uses[x] == 1}
    merged: dict[Step, Step | None] = {}

    def only_user(group: Group) -> Group | None:
        user = users.get(group.output)
        return user if type(user) is Group and user not in merged else None

    for step in steps:
        if isinstance(step, HostStep):
            graphs = step.node.op.bodies if isinstance(step.node.op, prim.Control) else ()
            bodies = tuple(merge_chains(*pair, match) for pair in zip(graphs, step.bodies, strict=True))
            merged[step] = replace(step, bodies=bodies)
        elif type(step) is Group and step not in merged and (chain := match(step, only_user)):
            merged.update(dict.fromkeys(chain.stages))
            merged[chain.stages[-1]] = chain
    return [kept for step in steps if (kept := merged.get(step, step))]
