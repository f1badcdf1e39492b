"""aotc as a user gets it: installed outside the checkout, on a machine with no C compiler."""

import sys
from pathlib import Path

import pytest

from tests.cli.onnx_files import write_layer
from tests.runtime.c_programs import needs, succeed

CHECKOUT = Path(__file__).parents[2]


def _wheel(folder):
    succeed("uv", "build", "--python", sys.executable, "--out-dir", folder, CHECKOUT)  # by way of the sdist
    return next(folder.glob("*.whl"))


def _git_url(folder):
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.slow
@needs("uv", "git")
@pytest.mark.parametrize("source", [_wheel, _git_url])
def test_an_installed_aotc_builds_and_runs_a_model(tmp_path, source):
    environment = tmp_path / "venv"
    succeed("uv", "venv", "--python", sys.executable, environment, cwd=tmp_path)
    succeed("uv", "pip", "install", "--python", environment, source(tmp_path / "dist"), cwd=tmp_path)

    def installed(*command):
        bare = {"PATH": str(environment / "bin"), "PYTHONPATH": "", "AOTC_CACHE_DIR": str(tmp_path / "cache")}
        return succeed(*command, cwd=tmp_path, **bare)

    write_layer(tmp_path / "layer.onnx")
    assert installed("python", "-c", "import aotc; print(aotc.__file__)").startswith(str(environment))
    installed("aotc", "build", "layer.onnx")
    assert "Ran on cpu" in installed("aotc", "run", "layer.aotc")
    assert "MATCH: the bundle agrees" in installed(
        "aotc", "compare", "layer.onnx", "layer.aotc", "--seconds=0"
    )
