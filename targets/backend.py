"""What a kind of target must provide, and the steps from a graph to a program that all share."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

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

    @property
    def passes(self) -> Sequence[Callable[[Graph], Graph]]:
        """Those that `plan` runs before fusion."""

    def plan(self, graph: Graph) -> tuple[Graph, list[groups.Step]]:
        """Runs the passes that depend on the target, fusion last."""

    def schedules(self, group: Group) -> Sequence[Any]:
        """The ways to run a group, as frozen dataclasses, the default first. Empty if it has just one."""

    def lower(self, group: Group, schedule: Any = None) -> list[Launch]: ...

    def compile(self, kernel: Kernel) -> Path:
        """An object file."""

    def link(self, objects: Sequence[Path]) -> Path | None:
        """The code object to embed, or None if the objects go into the library itself."""


@dataclass(frozen=True)
class Sources:
    """A program before its kernels are compiled, which another machine may do."""

    program: Program
    kernels: tuple[Kernel, ...]


def build_program(graph: Graph, backend: Backend, progress: Progress) -> Program:
    return build_planned(*backend.plan(graph), backend.lower, backend, progress)


def build_planned(
    graph: Graph,
    steps: Sequence[groups.Step],
    lower: Callable[[Group], list[Launch]],
    backend: Backend,
    progress: Progress,
) -> Program:
    name, pending = backend.target.name, list(groups_in(steps))
    launches: dict[Group, list[Launch]] = {}
    objects = {}
    # Each new kernel starts compiling while the next is being written.
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for group in pending:
            progress(f"Writing kernels for {name}", len(launches), len(pending))
            launches[group] = lower(group) if 0 not in group.output.shape else []
            for kernel in _kernels(launches[group]):
                if kernel not in objects:
                    objects[kernel] = pool.submit(backend.compile, kernel)
        sources = write_sources(graph, steps, launches, backend)
        files = []
        for done, future in enumerate(objects.values(), 1):
            files.append(future.result())
            progress(f"Compiling kernels for {name}", done, len(objects))
    return linked(sources, files, backend)


def write_sources(
    graph: Graph, steps: Sequence[groups.Step], launches: Mapping[Group, list[Launch]], backend: Backend
) -> Sources:
    users: dict[Kernel, dict[str, None]] = {}
    for group, own in launches.items():
        for kernel in _kernels(own):
            users.setdefault(kernel, {}).update(dict.fromkeys(group.origins))
    on_gpu = isinstance(backend.target, Gpu)
    host = HostProgram(graph, steps, launches, on_gpu, backend.index_limit)
    program = Program(
        target=backend.target,
        host_source=host.source,
        host_headers=headers(),
        kernel_sources={
            f"{kernel.symbol}.c": _annotated(kernel, list(nodes)) for kernel, nodes in users.items()
        },
        objects=(),
        code_object=None,
        gpu_kernels=tuple(host.kernels) if on_gpu else (),
        weights=tuple(weight.make for weight in host.weights),
        blocks=host.blocks,
        faults=tuple(host.faults),
        steps=tuple(host.steps),
    )
    return Sources(program, tuple(users))


def linked(sources: Sources, objects: Sequence[Path], backend: Backend) -> Program:
    code_object = backend.link(objects) if objects else None
    return replace(sources.program, objects=() if code_object else tuple(objects), code_object=code_object)


def groups_in(steps: Sequence[groups.Step]) -> Iterator[Group]:
    """In the order in which the host program launches them."""
    for step in steps:
        if isinstance(step, Group):
            yield step
        else:
            for body in step.bodies:
                yield from groups_in(body)


def _kernels(launches: Sequence[Launch]) -> Iterator[Kernel]:
    return (kernel for launch in launches for kernel in (*launch.helpers, launch.kernel))


def _annotated(kernel: Kernel, nodes: Sequence[str]) -> str:
    return "\n".join([*map(c_text.comment, nodes), "", kernel.source])
