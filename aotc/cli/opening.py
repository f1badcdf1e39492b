"""Opens a bundle for a command, and says where it runs."""

from pathlib import Path
from typing import TYPE_CHECKING

import aotc
from aotc.cli import options
from aotc.cli.display import counted, note, progress_bar

if TYPE_CHECKING:
    from aotc.cli.samples import Samples


def open_bundle(
    bundle: Path, threads: int | None, device: int | None, target: str | None, emulate: bool
) -> "aotc.Model":
    with progress_bar() as progress:
        progress("Preparing the emulator" if emulate else "Opening the bundle", 0, 1)
        model = aotc.load(bundle, threads=threads, device=device, target=target, emulate=emulate)
    if model.skipped:
        note(f"Passing over {model.skipped}")
    return model


def open_with_inputs(
    bundle: Path,
    inputs: list[str] | None,
    dims: list[str] | None,
    shapes: list[str] | None,
    threads: int | None,
    device: int | None,
    target: str | None,
    emulate: bool,
) -> tuple["aotc.Model", "Samples"]:
    from aotc.cli import samples

    if inputs and (dims or shapes):
        raise aotc.Error("--dim and --shape size made-up inputs, so they do not go with --inputs")
    model = open_bundle(bundle, threads, device, target, emulate)
    signature = model.manifest.signature
    if inputs:
        return model, samples.find(inputs, signature.inputs)
    return model, samples.made_up(signature, options.parse_dims(dims), options.parse_shapes(shapes))


def place(model: "aotc.Model", emulate: bool) -> str:
    """Where a model runs, in words."""
    if model.device is None:
        return f"{model.target} with {counted(model.threads, 'thread')}"
    return f"{model.target} ({'emulated' if emulate else f'card {model.device}'})"
