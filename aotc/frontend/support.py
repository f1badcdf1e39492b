"""Reports all that a model needs and the frontend lacks, at once and before the import."""

from collections.abc import Iterable, Mapping

import onnx

from aotc.errors import Error
from aotc.frontend import functions, operators, protos, registry  # noqa: F401 (registers the operators)

_STRING = onnx.TensorProto.STRING


def check_supported(model: onnx.ModelProto, custom: registry.Custom = registry.no_custom) -> None:
    local, visited = functions.local_functions(model), set()
    missing: dict[str, list[str]] = {}
    texts = {x.name for x in model.graph.input if x.type.tensor_type.elem_type == _STRING}
    texts |= {x.name for x in model.graph.initializer if x.data_type == _STRING}

    def visit(nodes: Iterable[onnx.NodeProto], opsets: Mapping[str, int]) -> None:
        for node in protos.all_nodes(nodes):
            domain, key = protos.domain_of(node), functions.key_of(node)
            if custom(domain, node.op_type):
                continue
            if key in local:
                if key not in visited:
                    visited.add(key)
                    visit(local[key].node, {**opsets, **protos.opsets_of(local[key])})
            elif not _is_defined(domain, node.op_type, opsets.get(domain, 1)):
                name = f"{domain}.{node.op_type}" if domain else node.op_type
                missing.setdefault(name, []).append(protos.label(node).removeprefix(f"{node.op_type} "))
            elif not texts.isdisjoint(node.input) or any(map(_makes_text, node.attribute)):
                name = f"{node.op_type} on strings"
                missing.setdefault(name, []).append(protos.label(node).removeprefix(f"{node.op_type} "))

    opsets, newest = protos.opsets_of(model), onnx.defs.onnx_opset_version()
    if not opsets:
        raise Error(
            "the model names no opset\n  It was cut short, or is older than ONNX 1.0: export it again."
        )
    if opsets.get("", newest) > newest:
        raise Error(
            f"the model uses opset {opsets['']}, and the installed onnx knows up to {newest}\n"
            "  Upgrade aotc and onnx, or export the model with an older opset."
        )
    visit(model.graph.node, opsets)
    if missing:
        rows = [
            f"  {name}: node {', '.join(nodes[:3])}" + (f" and {len(nodes) - 3} more" if nodes[3:] else "")
            for name, nodes in missing.items()
        ]
        remedy = "  Export the model without them (see docs/operators.md), or define them with --ops FILE.py."
        raise Error("\n".join(["the model has unsupported operators", *rows, remedy]))


def _makes_text(attribute: onnx.AttributeProto) -> bool:
    """A Cast to strings, or a Constant of them."""
    casts = (attribute.name, attribute.i) == ("to", _STRING)
    return casts or attribute.t.data_type == _STRING or attribute.name.startswith("value_string")


def _is_defined(domain: str, name: str, opset: int) -> bool:
    if (domain, name) in registry.INLINED:
        return onnx.defs.has(name, opset, domain)
    return registry.find(domain, name, opset) is not None
