"""Turns compiled programs into a bundle."""

import importlib.metadata
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

from aotc.bundle.library import Library, runtime_sources
from aotc.bundle.manifest import Checksum, Manifest
from aotc.bundle.naming import check_name
from aotc.bundle.rendering import render
from aotc.bundle.staging import check_destination, staged
from aotc.bundle.systems import SYSTEMS
from aotc.bundle.weights import ALIGNMENT, Extent, write_weights
from aotc.cache import digest
from aotc.progress import Progress, silent
from aotc.signature import Signature
from aotc.targets import catalog
from aotc.targets.program import Program, Step
from aotc.targets.toolchain import write_files

# Past this, copying the weights through the assembler and the linker costs more than a second file does.
MOST_EMBEDDED_BYTES = 256 << 20


def check_request(directory: Path, name: str, os: str | None) -> None:
    """Fails where no bundle could be written, so that a build can say so before it compiles."""
    check_name(name)
    catalog.system_name(os)
    check_destination(directory)


def write_bundle(
    directory: Path,
    name: str,
    signature: Signature,
    programs: Sequence[Program],
    *,
    os: str | None = None,
    precision: str = "full",
    accuracy: Mapping[str, object] | None = None,
    static: bool = False,
    external_weights: bool = False,
    progress: Progress = silent,
) -> Path:
    """Writes the bundle, or else leaves `directory` as it was."""
    check_request(directory, name, os)
    system = catalog.system_name(os)
    targets = [program.target for program in programs]
    baseline = catalog.baseline(targets, system)
    library = Library(name, SYSTEMS[system](baseline.arch), baseline, static)
    with staged(directory) as folder:
        scratch = folder.parent
        (folder / "lib").mkdir()

        layout = write_weights(scratch / "weights.bin", programs, progress)
        build_id = digest([name, repr(signature), layout.digest, *_code(programs)])[:32]
        weights = f"lib/{name}.weights" if external_weights or layout.bytes > MOST_EMBEDDED_BYTES else None
        if weights:
            with (scratch / "weights.bin").rename(folder / weights).open("ab") as file:
                file.write(build_id.encode())

        progress("Linking", 0, 1)
        fill = partial(
            render, name=name, signature=signature, library=library, weights=weights, version=_version()
        )
        header = fill("header.h", types=runtime_sources()["types.h"], targets=targets)
        model = fill("model.c", programs=programs, layout=layout, build_id=build_id)
        code = {f"code{i}.bin": p.code_object.read_bytes() for i, p in enumerate(programs) if p.code_object}
        sources = {"model.c": model, f"include/{name}.h": header}
        if not weights:
            sources["weights.c"] = fill("weights.c", alignment=ALIGNMENT)
        library.link(folder / "lib" / library.file_name, programs, {**sources, **code}, scratch)

        texts = {
            f"include/{name}.h": header,
            f"include/{name}.hpp": fill("header.hpp", wrapper=runtime_sources()["wrapper.hpp"]),
            "example.c": fill("example.c"),
            f"lib/cmake/{name}/{name}Config.cmake": fill("config.cmake"),
            f"lib/pkgconfig/{name}.pc": fill("package.pc"),
            "src/model.c": model,
            **dict(_readable_sources(programs)),
        }
        write_files(folder, texts)
        binaries = [f"lib/{file.name}" for file in (folder / "lib").iterdir() if file.is_file()]
        Manifest(
            name=name,
            build_id=build_id,
            aotc_version=_version(),
            os=system,
            arch=library.baseline.arch,
            targets=[target.name for target in targets],
            gpu_targets=[target.name for target in targets if isinstance(target, catalog.Gpu)],
            precision=precision,
            accuracy=accuracy,
            library=f"lib/{library.file_name}",
            weights=weights,
            signature=signature,
            kernels={
                program.target.name: [_step_record(step, extents) for step in program.steps]
                for program, extents in zip(programs, layout.extents, strict=True)
            },
            checksums={file: Checksum.of(folder / file) for file in sorted([*binaries, *texts])},
        ).write(folder)
        progress("Linking", 1, 1)
    return directory


def _step_record(step: Step, extents: Sequence[Extent]) -> dict[str, object]:
    record = dict(vars(step))
    weights = [extents[number] for number in record.pop("weights")]
    streamed = 0 if record.pop("gathers") else sum(extent.bytes for extent in weights)
    return {**record, "weight_bytes": streamed, "weights_id": digest(extent.key for extent in weights)[:12]}


@cache
def _version() -> str:
    return importlib.metadata.version("aotc")


def _code(programs: Sequence[Program]) -> Iterator[str | bytes]:
    """All that decides what the library does, but for the weights."""
    yield from (_version(), *runtime_sources().values())
    for program in programs:
        yield from (program.target.name, program.host_source, *program.host_headers.values(), *program.faults)
        yield from (path.read_bytes() for path in (*program.objects, program.code_object) if path)


def _readable_sources(programs: Sequence[Program]) -> Iterator[tuple[str, str]]:
    for program in programs:
        sources = {**program.kernel_sources, **program.host_headers, "host.c": program.host_source}
        for file, text in sources.items():
            # Kernels take their names from the model, so no name is trusted as a path.
            yield f"src/{program.target.name}/{re.sub(r'^[.]|[^A-Za-z0-9_.-]', '_', file)[-128:]}", text
