"""How a bundle, its tensors and their shapes are spelled."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from aotc.errors import Error

# What follows the bundle's name in each function of its header.
FUNCTIONS = (
    "open",
    "run",
    "run_with",
    "prepare",
    "prepare_at",
    "reset",
    "close",
    "error",
    "info",
    "describe",
)

_LONGEST = 64
# With one of these names, a bundle's header, library or functions would hide the system's.
_TAKEN = frozenset(
    """alloca assert c complex ctype dirent dl dlfcn elf endian errno fcntl features fenv float gcc gcc_s
    iconv inttypes limits locale malloc math memory mq pthread rt sched sem setjmp shm signal stdarg stdatomic
    stdbool stddef stdint stdio stdlib string strings threads time unistd wchar
    wctype aux con io kernel32 nul prn process system ucrtbase windows""".split()  # noqa: SIM905
)


def c_identifier(stem: str) -> str:
    """A bundle's name, as near to a file's stem as is safe."""
    name = _word(stem) or "model"
    if name[0].isdigit() or name.lower() in _TAKEN or re.match(r"aotc(_|$)", name, re.IGNORECASE):
        name = f"model_{name}"
    return name[:_LONGEST].rstrip("_")


def check_name(name: str) -> None:
    if name != c_identifier(name):
        raise Error(
            f'"{name}" cannot name a C library\n'
            f"  Use letters, digits and _, in a name that the system does not use: {c_identifier(name)}, say."
        )


def constant_names(names: Iterable[str]) -> list[str]:
    """A distinct word in capitals for each tensor. COUNT is kept for their number."""
    taken, result = {"COUNT"}, []
    for index, name in enumerate(names):
        word = _word(name).upper()[:_LONGEST] or str(index)
        while word in taken:
            word += f"_{index}"
        taken.add(word)
        result.append(word)
    return result


def format_shape(shape: Sequence[int | str | None] | None) -> str:
    """Such as 1x3x224x224, or batch x 384."""
    if not shape:
        return "of any rank" if shape is None else "()"
    numeric = all(isinstance(size, int) for size in shape)
    return ("x" if numeric else " x ").join("?" if size is None else str(size) for size in shape)


def _word(text: str) -> str:
    unaccented = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return re.sub(r"[^A-Za-z0-9_]+", "_", unaccented).strip("_")
