"""The backend for GPUs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from aotc.ir import Graph
from aotc.passes.convs import lower_convs
from aotc.passes.fusion import fuse
from aotc.passes.groups import Group, Step
from aotc.passes.outputs import isolate_outputs
from aotc.targets.catalog import Gpu
from aotc.targets.gpu import amd
from aotc.targets.kernel import Kernel, Launch
from aotc.targets.rendering import headers


@dataclass(frozen=True)
class GpuBackend:
    target: Gpu
    index_limit = 2**29

    def plan(self, graph: Graph) -> tuple[Graph, list[Step]]:
        graph = isolate_outputs(lower_convs(graph, lambda conv: False))
        return graph, fuse(graph)

    def lower(self, group: Group) -> list[Launch]:
        raise NotImplementedError

    def compile(self, kernel: Kernel) -> Path:
        return amd.compile_object(kernel.source, self.target.name, headers())

    def link(self, objects: Sequence[Path]) -> Path:
        return amd.link_code_object(objects)
