"""A graph, together with what each of its values holds in each of a few samples."""

from dataclasses import dataclass, replace

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET = 23


@dataclass(frozen=True, eq=False)
class Value:
    name: str
    arrays: tuple[np.ndarray, ...]  # one for each sample
    is_constant: bool = False

    @property
    def dtype(self):
        return self.arrays[0].dtype

    @property
    def rank(self):
        return self.arrays[0].ndim

    @property
    def shape(self):
        """An open size is the tuple of what it is in each sample."""
        return tuple(map(size_of, zip(*(array.shape for array in self.arrays), strict=True)))

    def declaration(self):
        shape = [n if is_fixed(n) else "n" + "_".join(map(str, n)) for n in self.shape]
        return helper.make_tensor_value_info(self.name, helper.np_dtype_to_tensor_dtype(self.dtype), shape)


def size_of(sizes):
    sizes = tuple(map(int, sizes))
    return sizes[0] if len(set(sizes)) == 1 else sizes


def is_fixed(size):
    return not isinstance(size, tuple)


def reads(node):
    """The names that a node takes from around it, those that its bodies use among them."""
    names = [name for name in node.input if name]
    for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        own = {value.name for value in body.input} | {name for inner in body.node for name in inner.output}
        names += [name for inner in body.node for name in reads(inner) if name not in own]
    return list(dict.fromkeys(names))


def model_of(nodes, inputs, outputs, weights=()):
    graph = helper.make_graph(
        nodes, "fuzz", inputs, list(map(helper.make_empty_tensor_value_info, outputs)), weights
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=11)


@dataclass(frozen=True)
class Case:
    """What no node computes is an input or a weight, so any node can be dropped."""

    nodes: tuple[onnx.NodeProto, ...]
    values: dict[str, Value]
    outputs: tuple[str, ...]

    @staticmethod
    def side_by_side(cases):
        return Case(
            tuple(node for case in cases for node in case.nodes),
            {name: value for case in cases for name, value in case.values.items()},
            tuple(name for case in cases for name in case.outputs),
        )

    @property
    def samples(self):
        return range(len(self.values[self.outputs[0]].arrays))

    @property
    def sources(self):
        computed = {name for node in self.nodes for name in node.output}
        needed = dict.fromkeys([*(name for node in self.nodes for name in reads(node)), *self.outputs])
        return [self.values[name] for name in needed if name not in computed]

    def feeds(self, sample):
        return {value.name: value.arrays[sample] for value in self.sources if not value.is_constant}

    def model(self):
        inputs = [value.declaration() for value in self.sources if not value.is_constant]
        weights = [numpy_helper.from_array(x.arrays[0], x.name) for x in self.sources if x.is_constant]
        return model_of(self.nodes, inputs, self.outputs, weights)

    def pruned(self):
        needed, kept = set(self.outputs), []
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                kept.append(node)
                needed.update(reads(node))
        return replace(self, nodes=tuple(reversed(kept)))

    def text(self):
        """In ONNX's syntax, with large weights named but not spelled out."""
        model = self.model()
        large = [x for x in model.graph.initializer if np.prod(x.dims) > 12]
        for weight in large:
            model.graph.initializer.remove(weight)
        weights = "".join(f"\n# {x.name} is {self.values[x.name].dtype}{list(x.dims)}" for x in large)
        return onnx.printer.to_text(model.graph) + weights
