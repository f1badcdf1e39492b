"""What a kind of target must provide, and the steps from a graph to a program that all share."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Protocol

from aotc.ir import Graph
from aotc.passes import groups
from aotc.passes.groups import Group
from aotc.progress import Progress
from aotc.targets import c_text
from aotc.targets.catalog import Gpu, Target
from aotc.targets.host import HostProgram
from aotc.targets.kernel import Kernel, Launch
from aotc.targets.program import Program
from aotc.targets.rendering import headers


class Backend(Protocol):
    @property
    def target(self) -> Target: ...

    @property
    def index_limit(self) -> int | None:
        """The most elements that its kernels can index in one tensor, if that is limited."""

    def plan(self, graph: Graph) -> tuple[Graph, list[groups.Step]]:
        """Runs the passes that depend on the target, fusion last."""

    def lower(self, group: Group) -> list[Launch]: ...

    def compile(self, kernel: Kernel) -> Path:
        """An object file."""

    def link(self, objects: Sequence[Path]) -> Path | None:
        """The code object to embed, or None if the objects go into the library itself."""


def build_program(graph: Graph, backend: Backend, progress: Progress) -> Program:
    graph, steps = backend.plan(graph)
    name, pending = backend.target.name, list(_groups(steps))
    launches: dict[Group, list[Launch]] = {}
    users: dict[Kernel, dict[str, None]] = {}
    objects = {}
    # Each new kernel starts compiling while the next is being written.
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for group in pending:
            progress(f"Writing kernels for {name}", len(launches), len(pending))
            launches[group] = backend.lower(group) if 0 not in group.output.shape else []
            for kernel in (k for launch in launches[group] for k in (*launch.helpers, launch.kernel)):
                users.setdefault(kernel, {}).update(dict.fromkeys(group.origins))
                if kernel not in objects:
                    objects[kernel] = pool.submit(backend.compile, kernel)
        host = HostProgram(graph, steps, launches, isinstance(backend.target, Gpu), backend.index_limit)
        files = []
        for done, future in enumerate(objects.values(), 1):
            files.append(future.result())
            progress(f"Compiling kernels for {name}", done, len(objects))
    code_object = backend.link(files) if files else None
    return Program(
        target=backend.target,
        host_source=host.source,
        host_headers=headers(),
        kernel_sources={
            f"{kernel.symbol}.c": _annotated(kernel, list(nodes)) for kernel, nodes in users.items()
        },
        objects=() if code_object else tuple(files),
        code_object=code_object,
        gpu_kernels=tuple(host.kernels) if code_object else (),
        weights=tuple(weight.make for weight in host.weights),
        blocks=host.blocks,
        faults=tuple(host.faults),
        steps=tuple(host.steps),
    )


def _groups(steps: Sequence[groups.Step]) -> Iterator[Group]:
    for step in steps:
        if isinstance(step, Group):
            yield step
        else:
            for body in step.bodies:
                yield from _groups(body)


def _annotated(kernel: Kernel, nodes: Sequence[str]) -> str:
    return "\n".join([*map(c_text.comment, nodes), "", kernel.source])
