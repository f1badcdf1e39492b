import subprocess

import pytest

from aotc.cache import cache_dir


@pytest.fixture(scope="session")
def wine():
    """The command that runs a Windows program, in a Windows of the tests' own."""
    settings = (
        "env",
        f"WINEPREFIX={cache_dir() / 'wine'}",
        "WINEDEBUG=-all",
        "WINEDLLOVERRIDES=mscoree,mshtml=",
    )
    subprocess.run([*settings, "wine", "wineboot"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    yield (*settings, "wine")
    subprocess.run([*settings, "wineserver", "--wait"])
