"""`python -m aotc.cli`, for where the `aotc` script is not on PATH."""

from aotc.cli import main

main()
