"""The backend for processors."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from aotc.ir import Graph, Tensor
from aotc.ir import primitives as prim
from aotc.passes.bands import Bands, merge_bands
from aotc.passes.convs import lower_convs
from aotc.passes.fusion import fuse
from aotc.passes.groups import Group, Step
from aotc.passes.merge_products import merge_products
from aotc.passes.outputs import isolate_outputs
from aotc.passes.reciprocals import multiply_by_reciprocals
from aotc.passes.short_reductions import unroll_short_reductions
from aotc.targets import plain
from aotc.targets.attention import Attention, match_attention
from aotc.targets.catalog import Cpu
from aotc.targets.chains import merge_chains
from aotc.targets.cpu import attention, bands, depthwise, generic, matmul, matmul_schedules, winograd
from aotc.targets.cpu.attention import AttentionSchedule
from aotc.targets.cpu.bands import BandsSchedule
from aotc.targets.cpu.depthwise import DepthwiseSchedule
from aotc.targets.cpu.matmul_schedules import MatmulSchedule
from aotc.targets.cpu.winograd import WinogradSchedule
from aotc.targets.kernel import Kernel, Launch
from aotc.targets.products import Product
from aotc.targets.rendering import C_FLAGS, headers, tagged
from aotc.targets.toolchain import run_cached

_CACHE = 768 << 10
Schedule = MatmulSchedule | DepthwiseSchedule | WinogradSchedule | AttentionSchedule | BandsSchedule


@dataclass(frozen=True)
class CpuBackend:
    target: Cpu
    # The bundle's targets with longer vectors, the widest first, to share weights with.
    wider: tuple[Cpu, ...] = ()
    index_limit = None

    @property
    def passes(self) -> Sequence[Callable[[Graph], Graph]]:
        return (
            merge_products,
            multiply_by_reciprocals,
            unroll_short_reductions,
            partial(lower_convs, has_template=self._has_template),
            isolate_outputs,
        )

    def plan(self, graph: Graph) -> tuple[Graph, list[Step]]:
        for run_pass in self.passes:
            graph = run_pass(graph)
        steps = merge_chains(graph, fuse(graph), match_attention)
        return graph, merge_bands(graph, steps, self._granule, self._cache_bytes)

    def _has_template(self, conv: Tensor) -> bool:
        return depthwise.applies(conv) or bool(winograd.schedules((*self.wider, self.target)[0], conv))

    def schedules(self, group: Group) -> Sequence[Schedule]:
        if isinstance(group, Bands):
            return bands.schedules(list(map(self.schedules, group.stages)), self._cache_bytes)
        if isinstance(group, Attention):
            return attention.SCHEDULES
        anchor = group.anchors[0] if group.anchors else None
        if anchor and isinstance(anchor.op, prim.MatMul):
            return matmul_schedules.schedules(self.target, Product(group), self.wider)
        if anchor and isinstance(anchor.op, prim.Conv):
            if depthwise.applies(anchor):
                return depthwise.schedules(self.target, anchor)
            if self.wider:
                return [winograd.borrowed(self.target, winograd.schedules(self.wider[0], anchor)[0])]
            return winograd.schedules(self.target, anchor)
        return []

    def lower(self, group: Group, schedule: Schedule | None = None) -> list[Launch]:
        return [tagged(launch, self.target.flags) for launch in self._launches(group, schedule)]

    def _launches(
        self, group: Group, schedule: Schedule | None = None, windows: Collection[Tensor] = ()
    ) -> list[Launch]:
        """`windows` are what its chain passes on, if it runs in bands."""
        is_banded = bool(windows)
        match schedule or next(iter(self.schedules(group)), None):
            case MatmulSchedule() as chosen:
                return [matmul.lower(group, chosen, windows)]
            case DepthwiseSchedule() as chosen:
                return [depthwise.lower(self.target, group, chosen, is_banded)]
            case WinogradSchedule() as chosen:
                return [winograd.lower(group, chosen, is_banded)]
            case AttentionSchedule() as chosen if isinstance(group, Attention):
                return [attention.lower(self.target, group, chosen)]
            case BandsSchedule() as chosen if isinstance(group, Bands):
                stages = [(stage, chosen.of_stage(number)) for number, stage in enumerate(group.stages)]
                passed_on = {stage.output for stage in group.stages[:-1]}
                launches = [self._launches(*stage, passed_on)[0] for stage in stages]
                return [bands.lower(group, launches, [self._granule(*stage) for stage in stages], chosen)]
        if not group.anchors:
            return [generic.pointwise(self.target, group, is_banded)]
        if isinstance(group.anchors[0].op, prim.Reduce):
            return [generic.reduction(self.target, group, is_banded)]
        return plain.lower(group, generic.each_task, self._launches)

    def _granule(self, group: Group, schedule: Schedule | None = None) -> int:
        """How many lines its kernel computes at once in bands, or 0 if it cannot run in them."""
        anchor = group.anchors[0] if group.anchors else None
        match anchor.op if anchor else None:
            case None:
                return 1
            case prim.MatMul(batch):
                return int(not batch and Product(group).has_weights)
            case prim.Reduce(_, axes):
                return int(min(axes) > 1)
            case prim.Conv(dilations=dilations):
                match schedule or self.schedules(group)[0]:
                    case DepthwiseSchedule(rows, columns):
                        return (rows, columns)[-len(dilations)]
                    case WinogradSchedule(y, x):
                        return (y, x)[-len(dilations)].width * dilations[0]
        return 0

    @property
    def _cache_bytes(self) -> int:
        """What to count on in a core's own cache. Processors with AVX-512 have 1 MB or more."""
        return _CACHE if self.target.vector_bytes == 64 else _CACHE // 2

    def compile(self, kernel: Kernel) -> Path:
        arguments = ["clang", *self.target.flags, *C_FLAGS, "-c", "kernel.c"]
        return run_cached("kernel.o", arguments, {"kernel.c": kernel.source, **headers()})

    def link(self, objects: Sequence[Path]) -> None:
        return None
