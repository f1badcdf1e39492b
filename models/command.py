"""Runs the `aotc` command of this environment, as a user would."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

from aotc.errors import Error


def aotc(
    *arguments: str | Path, cache: Path | None = None, quiet: bool = False
) -> subprocess.CompletedProcess[str]:
    """With `quiet`, what the command prints is captured instead of shown."""
    program = shutil.which("aotc", path=sysconfig.get_path("scripts"))
    if not program:
        raise Error(
            "aotc is not installed in this Python\n  Run this through uv: uv run python -m models ..."
        )
    environment = os.environ | ({"AOTC_CACHE_DIR": str(cache)} if cache else {})
    return subprocess.run([program, *arguments], env=environment, capture_output=quiet, text=True)
