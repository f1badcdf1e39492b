"""Walks ONNX graphs, and calls each node's operator."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import networkx as nx
import onnx

from aotc.errors import Error
from aotc.frontend import operators, registry  # noqa: F401 (importing the operators registers them)
from aotc.frontend.files import Source
from aotc.ir import Builder, Tensor, control, ops
from aotc.ir.shapes import InvalidGraph

Scope = ChainMap[str, Tensor]
# Imports all that follows a graph, given that graph's outputs.
Continuation = Callable[[list[Tensor]], list[Tensor]]


@dataclass
class Importer:
    source: Source
    builder: Builder
    opsets: Mapping[str, int]

    def graph(self, graph: onnx.GraphProto, scope: Scope, then: Continuation = list) -> list[Tensor]:
        """`scope` holds the graph's inputs and the values of the graphs around it."""
        for tensor in graph.initializer:
            if tensor.name not in scope.maps[0]:
                scope[tensor.name] = ops.constant(self.builder, self.source.array(tensor))
        return self._nodes(in_order(graph), scope, [output.name for output in graph.output], then)

    def _nodes(
        self, nodes: Sequence[onnx.NodeProto], scope: Scope, outputs: Sequence[str], then: Continuation
    ) -> list[Tensor]:
        for position, node in enumerate(nodes):
            try:
                scope.update(zip(node.output, self._node(node, scope), strict=False))
            except control.BranchesDiffer:
                # Ranks are static, so what follows is imported once for each branch.
                def rest(results: list[Tensor], at: int = position) -> list[Tensor]:
                    named = dict(zip(nodes[at].output, results, strict=True))
                    return self._nodes(nodes[at + 1 :], scope.new_child(named), outputs, then)

                if node.op_type != "If":
                    raise
                return self._branch(node, scope, rest)
        return then([_value(scope, name, "the graph's output") for name in outputs])

    def _branch(self, node: onnx.NodeProto, scope: Scope, then: Continuation) -> list[Tensor]:
        bodies = {attribute.name: attribute.g for attribute in node.attribute}
        return control.branch(
            self.builder,
            control.condition_of(_value(scope, node.input[0], label(node))),
            lambda: self.graph(bodies["then_branch"], scope.new_child(), then),
            lambda: self.graph(bodies["else_branch"], scope.new_child(), then),
        )

    def _node(self, node: onnx.NodeProto, scope: Scope) -> Sequence[Tensor]:
        self.builder.origin = label(node)
        if (domain_of(node), node.op_type) == ("", "If"):
            return self._branch(node, scope, list)
        opset = self.opsets.get(domain_of(node), 1)
        entry = registry.find(domain_of(node), node.op_type, opset)
        assert entry, "unsupported operators are reported before the import"
        inputs = [_value(scope, name, label(node)) if name else None for name in node.input]
        while inputs and inputs[-1] is None:
            inputs.pop()
        attributes = {attribute.name: self._attribute(attribute) for attribute in node.attribute}
        if "node" in entry.signature.parameters:
            attributes["node"] = registry.Node(self.builder, opset, len(node.output))
        try:
            entry.signature.bind(*inputs, **attributes)
        except TypeError as problem:
            raise Error(
                f"{label(node)}: its inputs or attributes do not fit the operator: {problem}"
            ) from None
        try:
            results = entry.define(*inputs, **attributes)
        except InvalidGraph as problem:
            raise type(problem)(f"{label(node)}: {problem}") from None
        return [results] if isinstance(results, Tensor) else list(results)

    def _attribute(self, attribute: onnx.AttributeProto) -> Any:
        value = onnx.helper.get_attribute_value(attribute)
        if attribute.type == onnx.AttributeProto.STRINGS:
            return [item.decode(errors="replace") for item in value]
        if isinstance(value, onnx.TensorProto):
            return self.source.array(value)
        return value.decode(errors="replace") if isinstance(value, bytes) else value


def label(node: onnx.NodeProto) -> str:
    return f'{node.op_type} "{node.name or next(iter(node.output), "")}"'


def domain_of(node: onnx.NodeProto | onnx.OperatorSetIdProto) -> str:
    return "" if node.domain == "ai.onnx" else node.domain


def all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        yield from _nested_nodes(node)


def _nested_nodes(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield from all_nodes(attribute.g)


def check_supported(graph: onnx.GraphProto, opsets: Mapping[str, int]) -> None:
    """Reports every unsupported operator at once."""
    missing: dict[str, list[str]] = {}
    for node in all_nodes(graph):
        domain = domain_of(node)
        if (domain, node.op_type) != ("", "If") and not registry.find(
            domain, node.op_type, opsets.get(domain, 1)
        ):
            name = f"{domain}.{node.op_type}" if domain else node.op_type
            missing.setdefault(name, []).append(label(node).removeprefix(f"{node.op_type} "))
    if missing:
        rows = [
            f"  {name}: node {', '.join(nodes[:3])}" + (f" and {len(nodes) - 3} more" if nodes[3:] else "")
            for name, nodes in missing.items()
        ]
        remedy = "  Export the model without them; docs/operators.md lists those that are supported."
        raise Error("\n".join(["the model has unsupported operators", *rows, remedy]))


def in_order(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The nodes, each after those that it uses, and otherwise as the file lists them."""
    nodes = list(graph.node)
    producers = {name: position for position, node in enumerate(nodes) for name in node.output if name}
    dependencies: nx.DiGraph[int] = nx.DiGraph()
    dependencies.add_nodes_from(range(len(nodes)))
    for position, node in enumerate(nodes):
        nested = list(_nested_nodes(node))
        local = {name for inner in nested for name in inner.output}
        used = [*node.input, *(name for inner in nested for name in inner.input if name not in local)]
        dependencies.add_edges_from((producers[name], position) for name in used if name in producers)
    try:
        return [nodes[position] for position in nx.lexicographical_topological_sort(dependencies)]
    except nx.NetworkXUnfeasible:
        cycle = " -> ".join(label(nodes[edge[0]]) for edge in nx.find_cycle(dependencies))
        raise Error(f"the model's graph has a cycle: {cycle}") from None


def _value(scope: Scope, name: str, user: str) -> Tensor:
    if name not in scope:
        raise Error(f'{user} needs the value "{name}", which nothing in the model gives')
    return scope[name]
