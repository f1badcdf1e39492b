"""The backend for processors."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from aotc.ir import Graph, Tensor
from aotc.ir import primitives as prim
from aotc.passes.convs import lower_convs
from aotc.passes.fusion import fuse
from aotc.passes.groups import Group, Step
from aotc.passes.outputs import isolate_outputs
from aotc.targets import plain
from aotc.targets.attention import Attention, match_attention
from aotc.targets.catalog import Cpu
from aotc.targets.chains import merge_chains
from aotc.targets.cpu import attention, depthwise, generic, matmul, winograd
from aotc.targets.kernel import Kernel, Launch
from aotc.targets.rendering import C_FLAGS, headers, tagged
from aotc.targets.toolchain import run_cached


@dataclass(frozen=True)
class CpuBackend:
    target: Cpu
    index_limit = None

    def plan(self, graph: Graph) -> tuple[Graph, list[Step]]:
        graph = isolate_outputs(lower_convs(graph, self._has_template))
        return graph, merge_chains(graph, fuse(graph), match_attention)

    def _has_template(self, conv: Tensor) -> bool:
        return depthwise.applies(conv) or winograd.default_schedule(self.target, conv) is not None

    def lower(self, group: Group) -> list[Launch]:
        return [tagged(launch, self.target.flags) for launch in self._launches(group)]

    def _launches(self, group: Group) -> list[Launch]:
        if isinstance(group, Attention):
            return [attention.lower(self.target, group)]
        match group.anchors[0].op if group.anchors else None:
            case None:
                return [generic.pointwise(self.target, group)]
            case prim.MatMul():
                return [matmul.lower(self.target, group)]
            case prim.Conv():
                return [
                    (depthwise if depthwise.applies(group.anchors[0]) else winograd).lower(self.target, group)
                ]
            case prim.Reduce():
                return [generic.reduction(self.target, group)]
        return plain.lower(group, generic.each_task, self._launches)

    def compile(self, kernel: Kernel) -> Path:
        arguments = ["clang", *self.target.flags, *C_FLAGS, "-c", "kernel.c"]
        return run_cached("kernel.o", arguments, {"kernel.c": kernel.source, **headers()})

    def link(self, objects: Sequence[Path]) -> None:
        return None
