"""Finds the function that a node calls: one of the model's own, or ONNX's for a standard operator."""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx

from aotc.frontend import protos
from aotc.frontend.arguments import Unsupported
from aotc.frontend.values import Value
from aotc.ir import Tensor

Key = tuple[str, str, str]


def key_of(node: onnx.NodeProto) -> Key:
    return protos.domain_of(node), node.op_type, node.overload


def local_functions(model: onnx.ModelProto) -> dict[Key, onnx.FunctionProto]:
    return {(protos.domain_of(f), f.name, f.overload): f for f in model.functions}


def standard_function(node: onnx.NodeProto, opset: int, inputs: Sequence[Value]) -> onnx.FunctionProto:
    schema: Any = onnx.defs.get_schema(node.op_type, opset, protos.domain_of(node))
    if schema.has_context_dependent_function:
        version = _nearest(schema.context_dependent_function_opset_versions, opset)
        types = [_type_of(x).SerializeToString() for x in inputs]
        try:
            data = schema.get_context_dependent_function_with_opset_version(
                version, node.SerializeToString(), types
            )
        except (onnx.shape_inference.InferenceError, RuntimeError, ValueError, IndexError) as problem:
            raise Unsupported(f"its inputs or attributes do not fit the operator: {problem}") from None
    else:
        data = schema.get_function_with_opset_version(_nearest(schema.function_opset_versions, opset))
    if not data:
        raise Unsupported("ONNX gives it no meaning with these inputs and attributes")
    function: onnx.FunctionProto = onnx.FunctionProto.FromString(data)
    function.attribute_proto.extend(
        a.default_value for a in schema.attributes.values() if a.default_value.type
    )
    return function


def bound(node: onnx.NodeProto, given: Mapping[str, onnx.AttributeProto]) -> onnx.NodeProto:
    """A node of a function, with the caller's attributes in place of the references to them."""
    copy = onnx.NodeProto()
    copy.CopyFrom(node)
    for inner in list(protos.all_nodes([copy])):
        for position, attribute in reversed(list(enumerate(inner.attribute))):
            name, reference = attribute.name, attribute.ref_attr_name
            if reference in given:
                attribute.CopyFrom(given[reference])
                attribute.name = name
            elif reference:
                del inner.attribute[position]
    return copy


def _nearest(versions: Sequence[int], opset: int) -> int:
    return max((version for version in versions if version <= opset), default=min(versions, default=opset))


def _type_of(x: Value) -> onnx.TypeProto:
    if not isinstance(x, Tensor):
        return onnx.TypeProto()
    shape = [size if isinstance(size, int) else None for size in x.shape]
    return onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(x.dtype), shape)
