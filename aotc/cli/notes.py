"""Shows what the library logs."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class _Printer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Whatever stderr is now: a progress bar replaces it while it runs.
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr)


@contextmanager
def showing_notes() -> Iterator[None]:
    logger, printer = logging.getLogger("aotc"), _Printer()
    level = logger.level
    logger.addHandler(printer)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(printer)
        logger.setLevel(level)
