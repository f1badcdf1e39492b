"""`aotc.ops`: the built-in operators, for a custom operator's function to call."""

from collections import ChainMap
from collections.abc import Callable
from typing import Any

import onnx

from aotc.custom import arithmetic
from aotc.custom.syntax import suggestion
from aotc.custom.tracing import Traced, builder_of, typed
from aotc.errors import Error
from aotc.frontend import files, registry, values
from aotc.frontend.importer import Importer
from aotc.ir import Tensor


class Builtins:
    """The built-in operators, by their ONNX names: `aotc.ops.Softmax(x, axis=-1)`."""

    def __dir__(self) -> list[str]:
        return sorted({name for _, name in (*registry.OPERATORS, *registry.INLINED)})

    def __getattr__(self, name: str) -> Callable[..., Any]:
        domains = sorted(domain for domain, own in (*registry.OPERATORS, *registry.INLINED) if own == name)
        if not domains:
            raise AttributeError(
                f"there is no built-in operator {name}. {suggestion(name, dir(self))}".strip()
            )

        def call(*inputs: Any, outputs: int = 1, **attributes: Any) -> Any:
            results = [Traced(y) for y in _import_node(domains[0], name, inputs, attributes, outputs)]
            return results[0] if outputs == 1 else tuple(results)

        return call


def _import_node(
    domain: str, name: str, inputs: tuple[Any, ...], attributes: Any, outputs: int
) -> list[Tensor]:
    if not (builder := builder_of(inputs)):
        raise Error(f"aotc.ops.{name} takes the tensors of an operator\n  Call it inside an @aotc.operator.")
    # A number takes the type of the tensors that ONNX says it must share one with.
    formal = (
        [x.type_str for x in onnx.defs.get_schema(name, domain).inputs] if onnx.defs.has(name, domain) else []
    )
    kinds = [
        formal[min(position, len(formal) - 1)] if formal else position for position in range(len(inputs))
    ]
    types = {kind: x.dtype for kind, x in zip(kinds, inputs, strict=True) if isinstance(x, Traced)}
    scope: dict[str, values.Value] = {}
    for position, (kind, value) in enumerate(zip(kinds, inputs, strict=True)):
        if value is not None:
            x = typed(builder, value)
            scope[f"x{position}"] = (
                x.tensor.astype(types[kind]) if x.is_weak and kind in types else arithmetic.settled(x)
            )
    names = [f"x{position}" if value is not None else "" for position, value in enumerate(inputs)]
    node = onnx.helper.make_node(name, names, [f"y{k}" for k in range(outputs)], domain=domain, **attributes)
    graph = onnx.helper.make_graph([node], name, [], [onnx.ValueInfoProto(name=y) for y in node.output])
    opsets = {"": onnx.defs.onnx_opset_version(), registry.MICROSOFT: 1}
    importer = Importer(files.read(onnx.helper.make_model(graph)), builder, opsets, {}, origin=builder.origin)
    return [values.tensor(y) for y in importer.graph(graph, ChainMap(scope))]


ops = Builtins()
