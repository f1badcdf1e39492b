import json
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import aotc
from aotc.cli import samples
from aotc.cli.arrays import converted, write_arrays
from aotc.signature import TensorSpec

X, GAIN = np.arange(16, dtype=np.float32).reshape(2, 8), np.array(2, np.float32)
TWO = [TensorSpec("x", 1, ("batch", 8)), TensorSpec("in/gain:0", 1, ())]


def save(path, *unnamed, **named):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".pb":
        [(name, array)] = named.items() or [("", *unnamed)]
        onnx.save_tensor(onnx.numpy_helper.from_array(array, name), path)
    else:
        (np.save if path.suffix == ".npy" else np.savez)(path, *unnamed, **named)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("named.npz", **{"x": X, "in/gain:0": GAIN})
    save("unnamed.npz", X, GAIN)
    save("other.npy", X)
    for name, array in {"x": X, "in_gain_0": GAIN, "labels": X}.items():
        save(f"one/{name}.npy", array)
    for name, array in {"input_0": X, "input_1": GAIN, "output_0": X}.items():
        save(f"test_data_set_0/{name}.pb", array)
    save("swapped/input_1.pb", x=X)
    save("swapped/input_0.pb", **{"in/gain:0": GAIN})


@pytest.mark.parametrize(
    "sources",
    [
        "named.npz",
        "unnamed.npz",
        "one",
        "one/x.npy one/in_gain_0.npy",
        "x=other.npy in/gain:0=2",
        "test_data_set_0",
        "swapped",
    ],
)
def test_forms_of_one_sample(sources):
    [feeds] = samples.find(sources.split(), TWO)
    assert feeds.keys() == {"x", "in/gain:0"}
    np.testing.assert_array_equal(feeds["x"], X, strict=True)
    np.testing.assert_array_equal(feeds["in/gain:0"], GAIN, strict=True)


@pytest.mark.parametrize("pattern", ["s{}.npz", "input_{}.npy", "s{}/x.npy", "test_data_set_{}/input_0.pb"])
def test_a_folder_of_samples_in_natural_order(pattern):
    for number in (10, 2, 1):
        save(f"many/{pattern.format(number)}", X + number)
    assert [feeds["x"][0, 0] for feeds in samples.find(["many"], TWO[:1])] == [1, 2, 10]


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ("other.npy", "as in --inputs NAME=other.npy"),
        ("in/gian:0=1", 'Did you mean "in/gain:0"'),
        ("one/x.npy x=other.npy", 'input "x" is given twice'),
        ("empty", "holds no inputs"),
        ("x=text.pb", "not an ONNX tensor"),
    ],
)
def test_what_is_ambiguous_is_named(sources, message):
    Path("empty").mkdir()
    Path("text.pb").write_text("no tensor")
    with pytest.raises(aotc.Error, match=message):
        list(samples.find(sources.split(), TWO))


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([0.667, 1.0, 1e-3, np.nan, -np.inf], np.float32),
        (0.1, np.float16),
        ([1.0, -3.0], np.int64),
        ([0, 255], np.uint8),
        ([0, 1], bool),
        ([1.5], ml_dtypes.bfloat16),
    ],
)
def test_a_lossless_difference_of_type_is_converted(values, dtype):
    result = converted("x", np.array(values), np.dtype(dtype))
    np.testing.assert_array_equal(result, np.array(values, dtype), strict=True)


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([1.0, np.pi], np.float32),
        (1e60, np.float32),
        ([0.5], np.int64),
        ([np.nan], np.int32),
        ([-1], np.uint64),
        ([2**53 + 1], np.float64),
        ([2], bool),
        ([1j], np.float32),
        (["1"], np.int64),
    ],
)
def test_any_other_names_the_input(values, dtype):
    with pytest.raises(aotc.Error, match=r'input "x" has type .* but the model takes'):
        converted("x", np.array(values), np.dtype(dtype))


def test_files_keep_any_name_and_type():
    arrays = {"file": np.array([1.5, 2], ml_dtypes.bfloat16)}
    write_arrays(Path("out.npz"), arrays)
    [again] = samples.find(["out.npz"], [TensorSpec("file", 16, (2,))])
    np.testing.assert_array_equal(again["file"], arrays["file"], strict=True)


def test_commands_take_many_samples(command):
    for number in range(3):
        save(f"many/{number}.npz", x=X[:1].repeat(number + 1, 0).astype(float))
    command("build layer.onnx --inputs many --inputs gain=0.1")
    assert "Ran 3 samples" in command("run layer.aotc --inputs many --inputs gain=0.1 -o out").out
    assert np.load("out/2.npz")["y"].shape == (3, 4)
    assert (
        "a folder of their own"
        in command("run layer.aotc --inputs many --inputs gain=1 -o many", status=2).err
    )
    line = "compare layer.onnx layer.aotc --inputs many --inputs gain=0.1 --seconds 0 --json"
    assert json.loads(command(line).out)["samples"] == 3
    save("many/3.npz", x=X[:, :7])
    assert 'error: many/3.npz: input "x" has shape 2x7' in command(line, status=2).err
