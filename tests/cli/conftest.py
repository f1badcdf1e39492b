from types import SimpleNamespace

import pytest

from aotc.cli import main
from tests.cli.onnx_files import write_layer


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder that holds layer.onnx."""
    monkeypatch.chdir(tmp_path)
    write_layer(tmp_path / "layer.onnx")

    def run(line, status=0):
        with pytest.raises(SystemExit) as exit_:
            main(line.split())
        out, err = capsys.readouterr()
        assert exit_.value.code == status, out + err
        return SimpleNamespace(out=out, err=err)

    return run
