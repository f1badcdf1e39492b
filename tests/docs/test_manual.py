"""Runs the commands and snippets of the manual, page by page, beside a small model.onnx and its samples.

A block that cannot run here has `<!-- not run: why -->` on the line above it.
"""

import importlib.util
import os
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import typer

from aotc.cli import app, main
from aotc.targets.toolchain import zig
from tests.onnx_text import parse
from tests.runtime.c_programs import needs, succeed

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SLOW = {"pytorch.md", "tuning.md", "performance.md"}
BLOCK = re.compile(r"^(<!-- not run: [^\n]+ -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# These install things, start the tests or the benchmarks themselves, or need a cluster or a card.
NOT_RUN = re.compile(
    r"^(\w+=\S+ )*(uv|pip|pytest|sudo|git|dask|python -m (models|tests))\b|--scheduler|--device"
)
PRELUDE = """
import numpy as np, onnx, aotc
x = np.load("in.npz")["x"]
"""
COMPILER_PRELUDE = """
from aotc.frontend.registry import operator
from aotc.ir import Graph, Tensor, primitives as prim
from aotc.ir.rewrite import rewrite
"""
COMMANDS = typer.main.get_command(app).commands


def blocks(page):
    """Each as whether it runs, its language and its text. One with aotc's commands is shell."""
    for skipped, language, text in BLOCK.findall(page.read_text()):
        yield not skipped, language or ("sh" if re.search("^aotc ", text, re.MULTILINE) else "text"), text


def shell_lines(text):
    return [line for line in text.replace("\\\n", " ").splitlines() if shlex.split(line, comments=True)]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    graph = "(float[batch, 64] x) => (float[batch, 8] y) { product = MatMul(x, w) y = Relu(product) }"
    onnx.save(parse(graph, w=random.standard_normal((64, 8), np.float32)), tmp_path / "model.onnx")
    (tmp_path / "samples").mkdir()
    for name in ("in", *(f"samples/{number}" for number in range(4))):
        np.savez(tmp_path / f"{name}.npz", x=random.standard_normal((1, 64), np.float32))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    return tmp_path


def run_aotc(words, monkeypatch):
    """In this process, for speed, with no wait for timings, and never on the real cache's entries."""
    if "--tune" in words:
        words[words.index("--tune") + 1] = "2"
    with monkeypatch.context() as patch, pytest.raises(SystemExit) as exit_:
        if words[0] == "cache":
            patch.setenv("AOTC_CACHE_DIR", "cache")
        main([*words, *["--seconds=0"] * (words[0] in ("compare", "profile"))])
    assert exit_.value.code == 0, words


def run_shell(text, monkeypatch):
    exports = []
    for line in shell_lines(text):
        words = shlex.split(line, comments=True)
        if NOT_RUN.search(line):
            continue
        if words[0] == "export":
            exports.append(line)
        elif words[0] == "aotc" and not {"|", ">", "&&"} & set(words):
            run_aotc(words[1:], monkeypatch)
        else:
            if "model.aotc" in line and not os.path.exists("model.aotc"):
                run_aotc(["build", "model.onnx"], monkeypatch)
            if words[0] != "./app" or os.path.exists("app"):
                succeed("sh", "-ec", "\n".join([*exports, line]))


def has_code(page):
    return any(runs and language in ("sh", "python") for runs, language, _ in blocks(page))


@needs("cc", "pkg-config")
@pytest.mark.parametrize(
    "page",
    [pytest.param(p, id=p.name, marks=[pytest.mark.slow] * (p.name in SLOW)) for p in PAGES if has_code(p)],
)
def test_a_pages_commands_and_snippets_run(page, folder, monkeypatch):
    if page.name == "pytorch.md":
        pytest.importorskip("torch", reason="needs the torch extra")
    program, pending = [PRELUDE, COMPILER_PRELUDE * (page.name == "architecture.md")], False
    for runs, language, text in (*blocks(page), (True, "sh", "")):
        if runs and language == "python":
            if named := re.match(r"# (\w+\.py)\n", text):
                Path(named[1]).write_text(text)
            imports = re.findall(r"^(?:from|import) (\w+)", text, re.MULTILINE)
            if all(map(importlib.util.find_spec, imports)) or page.name == "pytorch.md":
                program.append(text)
                pending = True
        elif runs and language == "sh":
            if pending:  # with the page's earlier snippets, whose names it may use
                Path("snippets.py").write_text("\n".join(program))
                succeed(sys.executable, "snippets.py")
                pending = False
            run_shell(text, monkeypatch)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_commands_parse_and_its_links_lead_somewhere(page):
    for _, language, text in blocks(page):
        for line in shell_lines(text) if language == "sh" else ():
            if found := re.match(r"(?:uv run )?aotc (\w[^|>&]*)", line):
                name, *words = shlex.split(found[1], comments=True)
                known = {
                    flag
                    for option in COMMANDS[name].params
                    for flag in (*option.opts, *option.secondary_opts)
                }
                assert {word.partition("=")[0] for word in words if word.startswith("-")} <= known, line
    for file, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", BLOCK.sub("", page.read_text())):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
        ], anchor


@pytest.mark.parametrize("name", COMMANDS)
def test_the_reference_has_every_option_and_help_has_examples(name):
    reference, command = (ROOT / "docs/cli.md").read_text(), COMMANDS[name]
    for option in command.params:
        flags = [flag for flag in (*option.opts, *option.secondary_opts) if flag.startswith("-")]
        assert not flags or option.hidden or any(re.search(rf"[`[ ]{flag}\b", reference) for flag in flags), (
            flags
        )
    assert not command.params or f"aotc {name} " in command.help


def test_the_c_snippets_compile(folder, monkeypatch):
    run_aotc(["build", "model.onnx"], monkeypatch)
    snippets = [text for page in PAGES for runs, language, text in blocks(page) if runs and language == "c"]
    bodies = [text.partition("\n")[2] for text in snippets if text.startswith('#include "model.h"')]
    around = '#include "model.h"\nfloat pixels[9];\nint report(const char *);\nvoid use(void *, int64_t *);\n'
    functions = (f"int snippet{number}(void) {{\n{body}return 0;\n}}\n" for number, body in enumerate(bodies))
    Path("snippets.c").write_text(around + "".join(functions))
    zig(
        "clang",
        "-fsyntax-only",
        "-ffreestanding",
        "-Werror",
        "-Imodel.aotc/include",
        "snippets.c",
        cwd=folder,
    )
    assert bodies
