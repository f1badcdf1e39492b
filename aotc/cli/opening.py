"""Opens a bundle for a command, and says where it runs."""

import sys
from pathlib import Path

import aotc
from aotc.cli.display import counted, progress_bar


def open_bundle(
    bundle: Path, threads: int | None, device: int | None, target: str | None, emulate: bool
) -> "aotc.Model":
    with progress_bar() as progress:
        progress("Preparing the emulator" if emulate else "Opening the bundle", 0, 1)
        model = aotc.load(bundle, threads=threads, device=device, target=target, emulate=emulate)
    if model.skipped:
        print(f"Passing over {model.skipped}", file=sys.stderr)
    return model


def place(model: "aotc.Model", emulate: bool) -> str:
    """Where a model runs, in words."""
    if model.device is None:
        return f"{model.target} with {counted(model.threads, 'thread')}"
    return f"{model.target} ({'emulated' if emulate else f'card {model.device}'})"
