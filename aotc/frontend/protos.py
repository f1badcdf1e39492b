"""Finds its way around ONNX's graphs and nodes."""

from collections.abc import Iterable, Iterator, Sequence

import networkx as nx
import onnx

from aotc.errors import Error


def label(node: onnx.NodeProto) -> str:
    return f'{node.op_type} "{node.name or next(iter(node.output), "")}"'


def domain_of(node: onnx.NodeProto | onnx.OperatorSetIdProto | onnx.FunctionProto) -> str:
    return "" if node.domain == "ai.onnx" else node.domain


def opsets_of(owner: onnx.ModelProto | onnx.FunctionProto) -> dict[str, int]:
    return {domain_of(opset): opset.version for opset in owner.opset_import}


def all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """The nodes, and those of the graphs inside them."""
    for node in nodes:
        yield node
        for graph in _subgraphs(node):
            yield from all_nodes(graph.node)


def all_tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Initializers and attributes, wherever they are."""
    nodes = all_nodes([*model.graph.node, *(node for function in model.functions for node in function.node)])
    attributes = [attribute for node in nodes for attribute in node.attribute]
    yield from (attribute.t for attribute in attributes if attribute.HasField("t"))
    for graph in (model.graph, *(attribute.g for attribute in attributes if attribute.HasField("g"))):
        yield from graph.initializer
        yield from (part for sparse in graph.sparse_initializer for part in (sparse.values, sparse.indices))


def in_order(nodes: Sequence[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """The nodes, each after those that it uses, and otherwise as the file lists them."""
    nodes = list(nodes)
    producers: dict[str, int] = {}
    for position, node in enumerate(nodes):
        for name in filter(None, node.output):
            if producers.setdefault(name, position) != position:
                raise Error(
                    f'two nodes give the value "{name}": {label(nodes[producers[name]])} and {label(node)}'
                )
    edges = [
        (producers[name], at) for at, node in enumerate(nodes) for name in uses(node) if name in producers
    ]
    if all(source < user for source, user in edges):
        return nodes
    dependencies: nx.DiGraph[int] = nx.DiGraph(edges)
    dependencies.add_nodes_from(range(len(nodes)))
    try:
        return [nodes[position] for position in nx.lexicographical_topological_sort(dependencies)]
    except nx.NetworkXUnfeasible:
        cycle = " -> ".join(label(nodes[edge[0]]) for edge in nx.find_cycle(dependencies))
        raise Error(f"the model's graph has a cycle: {cycle}") from None


def _subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def uses(node: onnx.NodeProto) -> Iterator[str]:
    """The values that a node takes, and those that its graphs take from outside."""
    yield from node.input
    for graph in _subgraphs(node):
        own = {value.name for values in (graph.input, graph.initializer) for value in values}
        own.update(name for inner in graph.node for name in inner.output)
        used = [*(name for inner in graph.node for name in uses(inner)), *(v.name for v in graph.output)]
        yield from (name for name in used if name not in own)
