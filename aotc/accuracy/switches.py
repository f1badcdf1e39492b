"""A graph in which an extra input switches each product between precisions, so trials need no build."""

from collections import Counter
from collections.abc import Callable, Sequence

from aotc.ir import Graph, Tensor, ops
from aotc.ir import primitives as prim
from aotc.ir import symbolic as sym
from aotc.ir.dtypes import BOOL, FLOAT16, FLOAT32
from aotc.ir.rewrite import rewrite
from aotc.passes.groups import depth_of
from aotc.passes.precision import Choice

Halve = Callable[[Graph, Choice], Graph]

SWITCHES = "aotc/half precision"  # the input's name, and the origin of the products that it turns on


def candidates(graph: Graph, halve: Halve) -> dict[str, int]:
    """The ONNX nodes whose products `halve` would change, with their multiply-adds."""
    already = {y.origin for y in graph.walk() if _is_half(y)}
    work = Counter[str]()
    for y in halve(graph, lambda _: True).walk():
        if _is_half(y) and y.origin not in already:
            work[y.origin] += multiply_adds(y)
    return dict(work)


def multiply_adds(y: Tensor) -> int:
    return sym.estimate(y.size * depth_of(y)) if isinstance(y.op, prim.MatMul | prim.Conv) else 0


def with_switches(graph: Graph, halve: Halve, nodes: Sequence[str]) -> Graph:
    """It computes those nodes' products both ways, and has a truth value for each to pick one."""
    positions = {node: position for position, node in enumerate(nodes)}
    switches: list[Tensor] = []

    def rule(_: Graph, old: Tensor, y: Tensor) -> Tensor | None:
        builder = y.builder
        if old is graph.inputs[-1]:
            switches.append(builder.add(prim.Input(SWITCHES), (), BOOL, (len(nodes),)))
        if not (isinstance(y.op, prim.MatMul | prim.Conv) and y.dtype == FLOAT32 and old.origin in positions):
            return None
        on, builder.origin = switches[0][positions[old.origin]], SWITCHES
        # With an operand of its own, or it would be the same node.
        twin = ops.emit(y.op, [ops.where(on, y.inputs[0], 0.0), *y.inputs[1:]], y.dtype, y.shape)
        return ops.where(on, twin, y)

    return halve(rewrite(graph, rule), lambda y: y.origin == SWITCHES)


def _is_half(y: Tensor) -> bool:
    return isinstance(y.op, prim.MatMul | prim.Conv) and (y.op.approximate or y.inputs[0].dtype == FLOAT16)
