"""Finds runs of kernels that can go down an image together, a band of lines at a time.

What they pass on then stays in cache. A tensor's first axis counts its images, and the second its lines.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from aotc.ir import Graph, Tensor, indexing
from aotc.ir import primitives as prim
from aotc.ir import symbolic as sym
from aotc.ir.symbolic import Dim
from aotc.passes.groups import Chain, Group, Step, depth_of

_MOST_STAGES = 12
_FEWEST_PIXELS = 48  # in a band, to fill a product's tiles
_OPEN_GROWTH = 2  # real images are often larger than the typical size, along each open axis
# Rough costs in cycles.
_BYTES_BEYOND_CACHE, _BYTES_IN_CACHE, _PRODUCTS = 6, 32, 24


@dataclass(frozen=True)
class Reach:
    """Line `y` of an output needs an operand's lines from `y * stride + low` to `y * stride + high`."""

    stride: int
    low: Dim
    high: Dim

    def then(self, inner: "Reach") -> "Reach":
        low, high = self.low * inner.stride + inner.low, self.high * inner.stride + inner.high
        return Reach(self.stride * inner.stride, low, high)

    @property
    def halo(self) -> int:
        """The lines that neighbouring bands share."""
        return max(sym.estimate(self.high - self.low) + 1 - self.stride, 0)


_SAME_LINE = Reach(1, 0, 0)


@dataclass(frozen=True, eq=False)
class Bands(Chain):
    @property
    def links(self) -> list[tuple[int, int, Reach]]:
        """Each stage that reads an earlier one, that one, and how; the last reader first."""
        numbers = {stage.output: number for number, stage in enumerate(self.stages)}
        return [
            (reader, numbers[x], reach)
            for reader, stage in reversed(list(enumerate(self.stages)))
            for x, reach in reaches(stage).items()
            if x in numbers and reach
        ]


def merge_bands(
    graph: Graph, steps: Sequence[Step], granule: Callable[[Group], int], cache_bytes: int
) -> list[Step]:
    """`granule` says how many lines a group's kernel computes at once, or 0 if it cannot do just a few."""
    uses = Counter([*graph.outputs, *(x for step in steps for x in step.inputs)])
    stages = [_Stage.of(step, granule) for step in steps]
    best: list[tuple[float, int]] = [(0, 0)]  # for the first n steps: the gain, and where the last run starts
    for end in range(1, len(steps) + 1):
        gains = _gains(stages[max(end - _MOST_STAGES, 0) : end], uses, cache_bytes)
        runs = [(best[end - count][0] + gain, end - count) for count, gain in gains.items() if gain > 0]
        best.append(max([(best[-1][0], end - 1), *runs]))
    merged: list[Step] = []
    end = len(steps)
    while end:
        run = steps[best[end][1] : end]
        merged.append(run[0] if len(run) == 1 else Bands.of(*(x for x in run if isinstance(x, Group))))
        end -= len(run)
    return merged[::-1]


def reaches(group: Group) -> dict[Tensor, Reach | None]:
    """For each input, or None where an output line may need any of it."""
    found: dict[Tensor, Reach | None] = {group.output: _SAME_LINE}
    for node in reversed(group.nodes):
        for position, x in enumerate(node.inputs):
            outer, inner = found.get(node), _own_reach(node, position)
            reach = outer.then(inner) if outer and inner else None
            found[x] = _union(found[x], reach) if x in found else reach
    return {x: found.get(x) for x in group.inputs}


def _own_reach(node: Tensor, position: int) -> Reach | None:
    x = node.inputs[position]
    if min(node.rank, x.rank) < 3 or x.shape[0] != node.shape[0]:
        return None
    match node.op:
        case prim.Elementwise():
            return _SAME_LINE
        case prim.Concat(axis) if axis > 1:
            return _SAME_LINE
        case prim.Reduce(_, axes) if min(axes) > 1:
            return _SAME_LINE
        case prim.MatMul() if position == 0:
            return _SAME_LINE
        case prim.Conv(strides, dilations, pads) if position == 0:
            return Reach(strides[0], -pads[0], (node.inputs[1].shape[0] - 1) * dilations[0] - pads[0])
        case prim.View(index) if index[0] == node.axes[0]:
            slopes = [indexing.stride(index[1], axis) for axis in node.axes]
            if all(isinstance(slope, int) and slope >= 0 for slope in slopes) and not slopes[0] and slopes[1]:
                ends: list[list[Dim]] = [[0] * node.rank, [0, 0, *(extent - 1 for extent in node.shape[2:])]]
                low, high = (indexing.at([index[1]], node.shape, end)[0] for end in ends)
                return Reach(sym.estimate(slopes[1]), low, high)
    return None


def _union(a: Reach | None, b: Reach | None) -> Reach | None:
    if not a or not b or a.stride != b.stride:
        return None
    return replace(a, low=sym.minimum(a.low, b.low), high=sym.maximum(a.high, b.high))


@dataclass(frozen=True)
class _Stage:
    """A group that can run in bands, with its sizes for one typical image."""

    group: Group
    reaches: dict[Tensor, Reach | None]
    granule: int
    lines: int
    pixels: int  # in a line
    line_bytes: int
    weight_bytes: int
    line_cycles: float

    @staticmethod
    def of(step: Step, granule: Callable[[Group], int]) -> "_Stage | None":
        if type(step) is not Group or step.output.rank < 3 or not (unit := granule(step)):
            return None
        output = step.output
        if any(anchor.shape[:2] != output.shape[:2] for anchor in step.anchors):
            return None
        lines, *line = (
            max(sym.estimate(n), 1) * (1 if isinstance(n, int) else _OPEN_GROWTH) for n in output.shape[1:]
        )
        size = sym.estimate(sym.product(line))
        products = [x for x in step.anchors if isinstance(x.op, prim.MatMul | prim.Conv)]
        terms = sum(sym.estimate(depth_of(x)) for x in products)
        weights = sum(sym.estimate(x.inputs[1].nbytes) for x in products)
        nbytes, cycles = size * output.dtype.itemsize, size * (terms + step.element_cost) / _PRODUCTS
        return _Stage(step, reaches(step), unit, lines, size // line[-1], nbytes, weights, cycles)


def _gains(stages: Sequence[_Stage | None], uses: Counter[Tensor], cache_bytes: int) -> dict[int, float]:
    """The cycles that an image saves if so many of the last stages run in bands."""
    gains: dict[int, float] = {}
    taken: list[_Stage] = []
    cones: list[Reach] = []  # from the last stage's lines to each one's
    gain = footprint = 0.0
    for stage in reversed(stages):
        if not stage or (taken and stage.group.output.shape[0] != taken[0].group.output.shape[0]):
            break
        x, cone = stage.group.output, _SAME_LINE
        last = (taken or [stage])[0]
        band = -(-_FEWEST_PIXELS // (last.pixels * last.granule)) * last.granule
        if taken:
            readers = [
                (outer, each.reaches[x])
                for each, outer in zip(taken, cones, strict=True)
                if x in each.reaches
            ]
            paths = [outer.then(reach) for outer, reach in readers if reach]
            if not paths or len(paths) != uses[x] or len({path.stride for path in paths}) > 1:
                break
            cone = max(paths, key=lambda path: path.halo)
            lines, halo = band * cone.stride + stage.granule - 1, max(r.halo for _, r in readers if r)
            footprint += (lines + halo) * stage.line_bytes
            nbytes = stage.lines * stage.line_bytes
            gain += nbytes / _BYTES_BEYOND_CACHE if nbytes > cache_bytes / 2 else 0
            # A halo is moved for each band, and computed again where a second thread starts.
            gain -= nbytes * halo / (2 * lines) / _BYTES_IN_CACHE + cone.halo * stage.line_cycles / 2
        footprint += stage.weight_bytes
        if footprint > cache_bytes:
            break
        taken.append(stage)
        cones.append(cone)
        # Token models have many short sequences at times, and are better off with long blocks of rows.
        if any(each.group.output.rank > 3 for each in taken) or any(each.halo for each in cones):
            gains[len(taken)] = gain
    return gains
