import importlib.util
import zipfile
from dataclasses import dataclass, field

import numpy as np
import onnxruntime
import pytest

from aotc.errors import Error
from models import zoo
from models.__main__ import main
from models.inputs import Size, image
from models.sources import Wheel
from models.table import MODELS, Model


@dataclass
class Recorded:
    """A source that counts its writes, and can break off in the middle of one."""

    writes: list = field(default_factory=list)
    fails: bool = False

    def write(self, path, example):
        self.writes.append(example["pixel_values"].shape)
        path.write_bytes(b"model")
        if self.fails:
            raise Error("the connection broke")


@pytest.fixture
def source(monkeypatch, tmp_path):
    monkeypatch.setenv("AOTC_CACHE_DIR", str(tmp_path))
    source = Recorded()
    monkeypatch.setitem(MODELS, "tiny", Model(source, image, 8))
    return source


def test_a_model_is_written_once_for_all_sizes(source, tmp_path):
    assert zoo.feeds("tiny", batch=3, length=5)["pixel_values"].shape == (3, 3, 5, 5)
    assert zoo.feeds("tiny")["pixel_values"].shape == (1, 3, 8, 8)
    assert zoo.fetch("tiny") == (tmp_path / "zoo/tiny.onnx", tmp_path / "zoo/tiny.inputs.npz")
    assert source.writes == [(1, 3, 8, 8)]


def test_a_broken_fetch_leaves_no_model(source, tmp_path):
    source.fails = True
    with pytest.raises(Error, match="broke"):
        zoo.fetch("tiny")
    assert list(tmp_path.rglob("*.onnx")) == []
    source.fails = False
    assert zoo.fetch("tiny")[0].read_bytes() == b"model"


def test_fetch_prints_the_paths(source, capsys):
    assert main(["fetch", "tiny", "--batch", "2"]) == 0
    assert capsys.readouterr().out == "{} {}\n".format(*zoo.fetch("tiny", batch=2))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fetch", "resnet"], "Choose from: resnet50, "),
        (["fetch", "resnet50", "--length", "100"], "resnet50 has a fixed length of 224"),
        (["compare", "minilm_l6", "--batch", "0"], "the batch must be at least 1"),
    ],
)
def test_errors_are_messages(arguments, message, capsys):
    assert main(arguments) == 2
    assert message in capsys.readouterr().err


def test_without_torch_the_error_names_the_command(source, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(Error, match="uv run --group export python -m models fetch resnet50"):
        zoo.fetch("resnet50")


def test_a_length_is_rounded_up_to_one_that_the_model_takes():
    assert zoo.size("ppocr_det", 2, 33) == Size(2, 64)
    assert zoo.size("minilm_l6", length=33) == Size(1, 33)


def test_a_model_comes_out_of_a_wheel(monkeypatch, tmp_path):
    with zipfile.ZipFile(tmp_path / "maker-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("maker/model.onnx", "weights")
        wheel.writestr("maker-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: maker\nVersion: 1.0\n")
        wheel.writestr("maker-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\n")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", tmp_path.as_uri())
    Wheel("maker==1.0", "maker/model.onnx").write(tmp_path / "out.onnx", {})
    assert (tmp_path / "out.onnx").read_text() == "weights"
    with pytest.raises(Error, match=r"could not download maker==2\.0"):
        Wheel("maker==2.0", "maker/model.onnx").write(tmp_path / "out.onnx", {})


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_onnxruntime_accepts_another_size(name):
    sizes = {axis: {"batch": 2, "length": 33}[axis] for axis in MODELS[name].open_axes}
    outputs = onnxruntime.InferenceSession(zoo.fetch(name)[0]).run(None, zoo.feeds(name, **sizes))
    assert all(np.isfinite(output).all() for output in outputs)
