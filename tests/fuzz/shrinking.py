"""Cuts a failing case down to the few nodes that show its fault."""

from dataclasses import replace


def shrink(case, fails):
    while smaller := next(filter(fails, _reductions(case)), None):
        case = smaller
    return case


def _reductions(case):
    """The boldest first. A node that is dropped leaves its result as an input, with the same values."""
    computed = [name for node in case.nodes for name in node.output]
    ends = [replace(case, outputs=(name,)).pruned() for name in dict.fromkeys([*case.outputs, *computed])]
    fewer = [replace(case, outputs=tuple(x for x in case.outputs if x != name)) for name in case.outputs]
    cuts = [replace(case, nodes=case.nodes[:k] + case.nodes[k + 1 :]) for k in range(len(case.nodes))]
    candidates = [each.pruned() for each in (*ends, *fewer, *cuts) if each.outputs]
    return sorted((each for each in candidates if each.nodes and _size(each) < _size(case)), key=_size)


def _size(case):
    return len(case.nodes), len(case.outputs)
