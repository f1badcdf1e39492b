"""What commands show: progress on a terminal, and plain tables anywhere."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from aotc.progress import Progress, silent


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """One line on stderr, which is gone afterwards. Where that is no terminal, it shows nothing."""
    if not sys.stderr.isatty():
        yield silent
        return
    from rich import console, progress

    columns = (
        progress.SpinnerColumn(finished_text=" "),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[count]}"),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting", total=None, count="")

        def report(stage: str, done: int, total: int) -> None:
            # Never quite complete, since rich would stop the clock, and other stages follow.
            count = f"{done}/{total}" if total > 1 else ""
            bar.update(task, description=stage, completed=done, total=total + 0.001, count=count)

        yield report


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Names come from models, so their control characters are kept from the terminal."""
    rows = [["".join(c if c.isprintable() else "?" for c in cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    unit, scale = ("s", 1.0) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    value = seconds * scale
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"
