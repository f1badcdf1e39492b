"""The backend for processors."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from aotc.ir import Graph, Tensor
from aotc.ir import primitives as prim
from aotc.passes.convs import lower_convs
from aotc.passes.fusion import fuse
from aotc.passes.groups import Chain, Group, Step
from aotc.passes.outputs import isolate_outputs
from aotc.targets import plain
from aotc.targets.attention import Attention, match_attention
from aotc.targets.catalog import Cpu
from aotc.targets.chains import merge_chains
from aotc.targets.cpu import attention, depthwise, generic, matmul, matmul_schedules, winograd
from aotc.targets.cpu.depthwise import DepthwiseSchedule
from aotc.targets.cpu.matmul_schedules import MatmulSchedule
from aotc.targets.cpu.winograd import WinogradSchedule
from aotc.targets.kernel import Kernel, Launch
from aotc.targets.products import Product
from aotc.targets.rendering import C_FLAGS, headers, tagged
from aotc.targets.toolchain import run_cached

Schedule = MatmulSchedule | DepthwiseSchedule | WinogradSchedule


@dataclass(frozen=True)
class CpuBackend:
    target: Cpu
    index_limit = None

    def plan(self, graph: Graph) -> tuple[Graph, list[Step]]:
        graph = isolate_outputs(lower_convs(graph, self._has_template))
        return graph, merge_chains(graph, fuse(graph), match_attention)

    def _has_template(self, conv: Tensor) -> bool:
        return depthwise.applies(conv) or bool(winograd.schedules(self.target, conv))

    def schedules(self, group: Group) -> Sequence[Schedule]:
        anchor = group.anchors[0] if group.anchors and not isinstance(group, Chain) else None
        if anchor and isinstance(anchor.op, prim.MatMul):
            return matmul_schedules.schedules(self.target, Product(group))
        if anchor and isinstance(anchor.op, prim.Conv):
            if depthwise.applies(anchor):
                return depthwise.schedules(self.target, anchor)
            return winograd.schedules(self.target, anchor)
        return []

    def lower(self, group: Group, schedule: Schedule | None = None) -> list[Launch]:
        return [tagged(launch, self.target.flags) for launch in self._launches(group, schedule)]

    def _launches(self, group: Group, schedule: Schedule | None = None) -> list[Launch]:
        match schedule or next(iter(self.schedules(group)), None):
            case MatmulSchedule() as chosen:
                return [matmul.lower(group, chosen)]
            case DepthwiseSchedule() as chosen:
                return [depthwise.lower(self.target, group, chosen)]
            case WinogradSchedule() as chosen:
                return [winograd.lower(group, chosen)]
        if isinstance(group, Attention):
            return [attention.lower(self.target, group)]
        if not group.anchors:
            return [generic.pointwise(self.target, group)]
        if isinstance(group.anchors[0].op, prim.Reduce):
            return [generic.reduction(self.target, group)]
        return plain.lower(group, generic.each_task, self._launches)

    def compile(self, kernel: Kernel) -> Path:
        arguments = ["clang", *self.target.flags, *C_FLAGS, "-c", "kernel.c"]
        return run_cached("kernel.o", arguments, {"kernel.c": kernel.source, **headers()})

    def link(self, objects: Sequence[Path]) -> None:
        return None
