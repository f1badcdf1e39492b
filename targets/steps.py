"""Describes a program's steps for `aotc profile` and `aotc inspect`: their work, memory and connections."""

from collections.abc import Mapping

from aotc.ir import Tensor
from aotc.ir import primitives as prim
from aotc.ir import symbolic as sym
from aotc.ir.symbolic import Dim
from aotc.passes.groups import Group, depth_of
from aotc.targets.kernel import Launch, Weight, Workspace
from aotc.targets.program import Step


def flops(group: Group) -> Dim:
    """Of its products, as the model defines them. A fast algorithm does fewer."""
    products = [node for node in group.nodes if isinstance(node.op, prim.MatMul | prim.Conv)]
    return sum(2 * node.size * depth_of(node) for node in products)


def tensor_bytes(group: Group) -> Dim:
    """If each tensor is moved once, weights aside. A table counts for what is gathered from it."""
    gathered = _gathered(group)
    tables = [table for table in gathered if table.is_constant]
    return sum(
        sym.minimum(x.nbytes, gathered.get(x, x).nbytes) for x in (*group.inputs, *tables, group.output)
    )


class Describer:
    """Is shown each launch in the program's order."""

    def __init__(self) -> None:
        self._writers: dict[Tensor, int] = {}

    def describe(
        self,
        group: Group,
        launch: Launch,
        slots: Mapping[Tensor | Workspace, int],
        weights: Mapping[Weight, int],
    ) -> Step:
        output = group.output
        buffers: list[Tensor | Workspace] = [
            output,
            *(a for a in launch.arguments if isinstance(a, Workspace)),
        ]
        return Step(
            kernel=launch.kernel.symbol,
            kind=launch.kernel.kind,
            nodes=group.origins,
            flops=sym.estimate(flops(group)),
            bytes_moved=sym.estimate(tensor_bytes(group)),
            group=self._writers.setdefault(output, len(self._writers)),
            reads=tuple(sorted({number for x in group.inputs for number in self._sources(x)})),
            inputs=tuple(x.op.name for x in group.inputs if isinstance(x.op, prim.Input)),
            output=f"{output.dtype.name} {'x'.join(str(sym.estimate(n)) for n in output.shape)}".strip(),
            buffers=tuple((slots.get(buffer), sym.estimate(buffer.nbytes)) for buffer in buffers),
            weights=tuple(weights[a] for a in launch.arguments if isinstance(a, Weight)),
            gathers=any(table.is_constant for table in _gathered(group)),
        )

    def _sources(self, x: Tensor) -> list[int]:
        if isinstance(x.op, prim.Result) and isinstance(control := x.inputs[0].op, prim.Control):
            return [
                number for body in control.bodies for number in self._sources(body.outputs[x.op.position])
            ]
        return [self._writers[x]] if x in self._writers else []


def _gathered(group: Group) -> dict[Tensor, Tensor]:
    return {node.inputs[0]: node for node in group.nodes if isinstance(node.op, prim.Gather)}
