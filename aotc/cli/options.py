"""The options that commands share, and how their text is read."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from aotc.errors import Error


def _target_names(incomplete: str) -> list[str]:
    from aotc.targets import catalog

    return [name for name in (*catalog.NAMES, *catalog.PRODUCTS) if name.startswith(incomplete)]


def exported_if_torch(context: Context, path: Path) -> Path:
    """For a .pt2 file, an ONNX file of the same stem that lasts as long as the command."""
    if context.resilient_parsing or path.suffix != ".pt2":
        return path
    import tempfile

    import onnx

    from aotc.pytorch import as_onnx

    folder = context.with_resource(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
    exported = Path(folder, f"{path.stem}.onnx")
    onnx.save(as_onnx(path), exported, save_as_external_data=True)
    return exported


ModelFile = Annotated[Path, Argument(metavar="MODEL.onnx", show_default=False, callback=exported_if_torch)]
Bundle = Annotated[Path, Argument(metavar="BUNDLE", show_default=False)]
Json = Annotated[bool, Option("--json", help="Prints the report as JSON.")]
OneTarget = Annotated[
    str | None,
    Option(
        "--target", metavar="T", help="Demands one of the bundle's targets.", autocompletion=_target_names
    ),
]
Name = Annotated[
    str | None, Option("--name", metavar="NAME", help="Starts the C functions' names. Default: the file's.")
]
Targets = Annotated[
    list[str] | None,
    Option(
        "--target",
        metavar="T",
        help="See `aotc targets`. Of several, the first that can run does.",
        autocompletion=_target_names,
    ),
]
Dims = Annotated[list[str] | None, Option("--dim", metavar="NAME=N", help="The size of an open dimension.")]
Shapes = Annotated[list[str] | None, Option("--shape", metavar="INPUT=1x3x224x224", help="An input's shape.")]
Constants = Annotated[
    list[str] | None, Option("--const", metavar="INPUT=VALUE|FILE.npy", help="Builds an input's value in.")
]
Ops = Annotated[
    list[Path] | None, Option("--ops", metavar="FILE.py", help="Runs this file for its custom operators.")
]
Precision = Annotated[
    str | None,
    Option("--precision", metavar="full|half", help="half allows 16-bit arithmetic. Default: full."),
]
ExternalWeights = Annotated[
    bool, Option("--external-weights", help="Keeps the weights in a file beside the library.")
]
Inputs = Annotated[
    list[str] | None,
    Option(
        "--inputs",
        metavar="FILE|FOLDER|NAME=VALUE",
        help="An .npz or .npy file, or a folder of samples; repeat it for more. Default: made-up ones.",
    ),
]
Threads = Annotated[int | None, Option("--threads", metavar="N", min=1, help="Default: one for each core.")]
Device = Annotated[
    int | None, Option("--device", metavar="N", min=0, help="The card. Default: the largest that fits.")
]
Emulate = Annotated[bool, Option("--emulate", help="Executes the GPU code on the CPU.")]


def parse_dims(texts: list[str] | None) -> dict[str, int]:
    return {name: int(size) for name, size in assignments("--dim", texts, r"[0-9]{1,18}", "batch=1")}


def parse_shapes(texts: list[str] | None) -> dict[str, tuple[int, ...]]:
    """An axis given as ? or -1 stays open."""
    size = r"(?:[0-9]{1,18}|\?|-1)"
    pairs = assignments("--shape", texts, rf"({size}([x,]{size})*)?", "image=1x3x224x224")
    return {name: tuple(map(int, re.findall(size, shape.replace("?", "-1")))) for name, shape in pairs}


def assignments(option: str, texts: list[str] | None, value: str, example: str) -> Iterator[tuple[str, str]]:
    """The two sides of each NAME=VALUE, where `value` is a regular expression."""
    for text in texts or ():
        if not (match := re.fullmatch(rf"(.+?)=({value})", text)):
            raise Error(f'{option} cannot be "{text}"\n  Write it as in {option} {example}.')
        yield match[1], match[2]
