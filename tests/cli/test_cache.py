import os
import time

import pytest

from aotc import cache

HOUR = 3600


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("AOTC_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("AOTC_CACHE_SIZE", "3.5M")
    return tmp_path / "cache"


def megabyte(key):
    return cache.cached_file("file", [key], lambda path: path.write_bytes(bytes(1_000_000)))


def wait(folder, seconds):
    for path in folder.rglob("*"):
        os.utime(path, (time.time(), path.stat().st_mtime - seconds))


def others(folder):
    paths = [folder / name for name in ("zoo/model.onnx", "records.json", "objects/notes.txt", "zig/README")]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(2_000_000))
    return paths


def test_what_was_used_longest_ago_goes_first(folder):
    kept, files = others(folder), {}
    for key in "abcad":
        files[key] = megabyte(key)
        wait(folder, HOUR)
    assert [key for key, path in files.items() if path.exists()] == ["a", "c", "d"]
    assert all(path.exists() for path in kept)


def test_what_a_running_build_may_need_stays(folder):
    files = []
    for key in "abcde":
        files.append(megabyte(key))
        wait(folder, 150)
    assert all(path.exists() for path in files)


def test_show_and_clear(command, folder):
    kept, file = others(folder), megabyte("a")
    assert f"{folder} holds 1 MB of at most 3.5 MB" in command("cache").out
    assert "Removed 1 MB" in command("cache clear").out
    assert not file.exists() and all(path.exists() for path in kept)
    assert "holds 0 B" in command("cache").out


def test_a_size_must_be_one(command, monkeypatch):
    monkeypatch.setenv("AOTC_CACHE_SIZE", "plenty")
    assert "such as 500M" in command("cache", status=2).err
