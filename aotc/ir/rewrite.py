"""The one way in which passes change a graph: by building another from it."""

from collections.abc import Callable
from dataclasses import replace

from aotc.ir import control, ops
from aotc.ir import primitives as prim
from aotc.ir.graph import Builder, Graph, Tensor

# Takes the graph being read, one of its nodes, and that node's copy, whose operands are already rewritten.
# Gives a tensor to use in place of the copy, or None.
Rule = Callable[[Graph, Tensor, Tensor], Tensor | None]


def rewrite(graph: Graph, rule: Rule) -> Graph:
    builder = Builder()
    copies: dict[Tensor, Tensor] = {}

    def copy_graph(old: Graph, owner: prim.Primitive | None = None) -> Graph:
        for node in old.nodes:
            copy = copy_node(node)
            better = rule(old, node, copy) or copy
            assert (better.dtype, better.shape) == (node.dtype, node.shape), f"{rule} made {node} {better}"
            copies[node] = better
        return builder.graph.finish([copies[x] for x in old.outputs], list(owner.dims()) if owner else [])

    def copy_node(node: Tensor) -> Tensor:
        op, inputs = node.op, [copies[x] for x in node.inputs]
        bodies = []
        for body in op.bodies if isinstance(op, prim.Control) else ():
            with builder.nested():
                bodies.append(copy_graph(body, op))
        builder.origin = node.origin
        match op:
            case prim.Control():
                return control.control_node(
                    builder, replace(op, bodies=tuple(bodies)), inputs[: len(bodies[0].inputs)]
                )
            case prim.Constant(array):
                return ops.constant(builder, array)
            case prim.Input() | prim.Formula() | prim.Guard() | prim.Read() | prim.Result():
                return builder.add(op, inputs, node.dtype, node.shape)
        return ops.emit(op, inputs, node.dtype, node.shape)

    return copy_graph(graph)
