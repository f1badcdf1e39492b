"""The graph of primitives: its types, symbolic integers, construction and meaning."""

# `ops` comes first: it and `graph` refer to each other, and only `graph` can wait for the other to load.
from aotc.ir import ops
from aotc.ir.graph import Builder, Graph, Operand, Tensor

__all__ = ["Builder", "Graph", "Operand", "Tensor", "ops"]
