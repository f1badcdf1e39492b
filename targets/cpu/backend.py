"""The backend for processors."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from aotc.ir import Graph
from aotc.ir import primitives as prim
from aotc.passes.convs import lower_convs
from aotc.passes.fusion import fuse
from aotc.passes.groups import Group, Step
from aotc.passes.outputs import isolate_outputs
from aotc.targets import plain
from aotc.targets.catalog import Cpu
from aotc.targets.cpu import generic, matmul
from aotc.targets.kernel import Kernel, Launch
from aotc.targets.rendering import C_FLAGS, headers
from aotc.targets.toolchain import run_cached


@dataclass(frozen=True)
class CpuBackend:
    target: Cpu
    index_limit = None

    def plan(self, graph: Graph) -> tuple[Graph, list[Step]]:
        graph = isolate_outputs(lower_convs(graph, lambda conv: False))
        return graph, fuse(graph)

    def lower(self, group: Group) -> list[Launch]:
        match group.anchors[0].op if group.anchors else None:
            case None:
                return [generic.pointwise(self.target, group)]
            case prim.MatMul():
                return [matmul.lower(self.target, group)]
            case prim.Reduce():
                return [generic.reduction(self.target, group)]
        return plain.lower(group, generic.each_task, self.lower)

    def compile(self, kernel: Kernel) -> Path:
        arguments = ["clang", *self.target.flags, *C_FLAGS, "-c", "kernel.c"]
        return run_cached("kernel.o", arguments, {"kernel.c": kernel.source, **headers()})

    def link(self, objects: Sequence[Path]) -> None:
        return None
