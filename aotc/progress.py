"""How long work reports on itself."""

from typing import Protocol


class Progress(Protocol):
    def __call__(self, stage: str, done: int, total: int) -> None:
        """Says that `done` of the `total` parts of a stage are finished. Any thread may call it."""


def silent(stage: str, done: int, total: int) -> None:
    """Reports nothing."""
