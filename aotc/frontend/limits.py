"""What a model may ask of the import. Each limit is far above what real models need."""

import math
from collections.abc import Iterable
from functools import cache

import onnx

from aotc.errors import Error
from aotc.frontend import functions, protos
from aotc.ir import Tensor

MAX_DEPTH = 32  # of graphs and functions inside each other
MAX_NODES = 1_000_000  # with the functions inlined
MAX_ELEMENTS = 2**48  # of a tensor, so that offsets in bytes never overflow
# Primitives, in all and for each node. Importing the rest of a graph once for each branch counts too.
_PRIMITIVES, _PRIMITIVES_PER_NODE = 30_000, 500
NODE_COST = 10  # what importing a node counts for, besides its primitives


def too_deep() -> Error:
    return Error(
        f"the model nests graphs and functions more than {MAX_DEPTH} deep, or a function calls itself"
    )


def primitives_allowed(model: onnx.ModelProto) -> int:
    local = functions.local_functions(model)

    @cache
    def of_function(key: functions.Key, depth: int) -> int:
        if depth > MAX_DEPTH:
            raise too_deep()
        return count(local[key].node, depth)

    def count(nodes: Iterable[onnx.NodeProto], depth: int) -> int:
        keys = map(functions.key_of, protos.all_nodes(nodes))
        return sum(1 + (of_function(key, depth + 1) if key in local else 0) for key in keys)

    if (total := count(model.graph.node, 0)) > MAX_NODES:
        raise Error(
            f"with its functions inlined the model has {total:,} nodes, and the limit is {MAX_NODES:,}"
        )
    return _PRIMITIVES + _PRIMITIVES_PER_NODE * total


def check_size(x: Tensor, what: str) -> None:
    if math.prod(size for size in x.shape if isinstance(size, int) and size) > MAX_ELEMENTS:
        raise Error(f"{what} has shape {list(x.shape)}, and the limit is 2^48 elements")
