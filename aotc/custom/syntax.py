"""Reads index notation: Python's assignments, with `max=`, `min=` and a `where` clause besides."""

import ast
import difflib
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from aotc.errors import Error
from aotc.ir.primitives import Combiner

_COMBINERS: dict[str, Combiner | None] = {"=": None, "+=": "add", "*=": "mul", "max=": "max", "min=": "min"}
_FORM = "A statement reads like `y[n, m] += x[n, k] * w[k, m]`, with =, +=, *=, max= or min=."


@dataclass(frozen=True)
class Text:
    lines: Sequence[str]

    def of(self, node: ast.expr) -> str:
        line, start, end = self._span(node)
        return line[start:end]

    def pointing(self, problem: str, *nodes: ast.expr | ast.stmt) -> str:
        """The problem, and the lines of the nodes with a mark under each."""
        marks: dict[int, list[str]] = {}
        for node in nodes:
            line, start, end = self._span(node)
            marks.setdefault(node.lineno, [" "] * len(line))[start:end] = "^" * max(end - start, 1)
        shown = [problem]
        for number, row in sorted(marks.items()):
            line = self.lines[number - 1]
            indent = len(line) - len(line.lstrip())
            shown += [f"    {line.strip()}", f"    {''.join(row[indent:]).rstrip()}"]
        return "\n".join(shown)

    def error(self, problem: str, *nodes: ast.expr | ast.stmt, remedy: str = "") -> Error:
        return Error(self.pointing(problem, *nodes) + (remedy and f"\n  {remedy}"))

    def _span(self, node: ast.expr | ast.stmt) -> tuple[str, int, int]:
        line = self.lines[node.lineno - 1]
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        first, last = (len(line.encode()[:at].decode(errors="ignore")) for at in (node.col_offset, end))
        return line, first, last


@dataclass(frozen=True)
class Statement:
    name: str  # of the tensor that it writes
    target: ast.expr
    combiner: Combiner | None
    value: ast.expr
    ranges: Mapping[str, ast.Call]  # the indices that `where` gives a range
    conditions: Sequence[ast.expr]

    @property
    def expressions(self) -> list[ast.expr]:
        return [self.target, self.value, *self.conditions]


@dataclass(frozen=True)
class Notation:
    text: Text
    name: str
    inputs: Sequence[str]
    attributes: Mapping[str, Any]  # with their defaults; `...` where there is none
    statements: Sequence[Statement]
    outputs: Sequence[str]


def parse(source: str) -> Notation:
    text = Text(textwrap.dedent(source.expandtabs()).strip("\n").split("\n"))
    try:
        body = ast.parse(_as_python("\n".join(text.lines))).body
    except SyntaxError as problem:
        line = min(problem.lineno or 1, len(text.lines))
        column = len(text.lines[line - 1][: max((problem.offset or 1) - 1, 0)].encode())
        place = ast.Pass(lineno=line, end_lineno=line, col_offset=column, end_col_offset=column + 1)
        remedy = "Choose with `a if condition else b`." if "where(" in text.lines[line - 1] else _FORM
        raise text.error(f"this is not index notation: {problem.msg}", place, remedy=remedy) from None
    if len(body) == 1 and isinstance(body[0], ast.FunctionDef):
        return _function(text, body[0])
    statements = _statements(text, body)
    written = {statement.name for statement in statements}
    read = [name for s in statements for node in (s.value, s.target, *s.conditions) for name in _read(node)]
    read += [name for s in statements for node in s.ranges.values() for name in _read(node)]
    inputs = [name for name in dict.fromkeys(read) if name not in written]
    if not inputs:
        remedy = "An input is a tensor that is read and never written, or one that a `def` lists."
        raise text.error("the operator has no input", statements[0].target, remedy=remedy)
    return Notation(text, "", inputs, {}, statements, [statements[-1].name])


def subscripts(node: ast.expr) -> list[ast.expr]:
    """Those of `x[i, j]`; a tensor of rank 0 has none."""
    if not isinstance(node, ast.Subscript):
        return []
    return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]


def walk(node: ast.expr) -> Iterator[ast.expr]:
    """The expression and all inside it, from left to right, without the names of functions."""
    yield node
    inner = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
    for child in sorted((x for x in inner if isinstance(x, ast.expr)), key=_position):
        yield from walk(child)


def suggestion(name: str, known: Iterable[str]) -> str:
    return "".join(f"Did you mean {near}? " for near in difflib.get_close_matches(name, list(known), 1, 0.7))


def _position(node: ast.expr) -> tuple[int, int]:
    return node.lineno, node.col_offset


def _as_python(source: str) -> str:
    """Every character keeps its place, so that errors can point into the original."""
    source = re.sub(r"[ ]*#.*", "", source)
    source = re.sub(r"(?<=[\]\w] )(?:max|min)=(?!=)|(?<=\])(?:max|min)=(?!=)", "  |=", source)
    source = re.sub(r"\n(?= *where\b)", "\\\\\n", source)
    return re.sub(r"\bwhere\b", ";+_, ", source)


def _read(node: ast.expr) -> Iterator[str]:
    for inner in walk(node):
        match inner:
            case ast.Subscript(ast.Name(name)) | ast.Attribute(ast.Name(name)):
                yield name
            case ast.Call(ast.Name("len"), [ast.Name(name)]):
                yield name


def _function(text: Text, function: ast.FunctionDef) -> Notation:
    *body, last = function.body
    given = function.args
    if given.defaults or given.vararg or given.kwarg or given.posonlyargs:
        remedy = "Write it as in `def pool(x, *, stride=2):`."
        raise text.error("the inputs come first, and the attributes after a *", function, remedy=remedy)
    if not isinstance(last, ast.Return) or last.value is None:
        raise text.error("the last statement must return the outputs", last)
    statements = _statements(text, body[1:] if ast.get_docstring(function) else body)
    outputs = []
    for output in last.value.elts if isinstance(last.value, ast.Tuple) else [last.value]:
        if not isinstance(output, ast.Name) or all(output.id != s.name for s in statements):
            raise text.error("only tensors that the statements write can be returned", output)
        outputs.append(output.id)
    attributes = {}
    for attribute, default in zip(given.kwonlyargs, given.kw_defaults, strict=True):
        try:
            attributes[attribute.arg] = ast.literal_eval(default) if default else ...
        except ValueError:
            raise text.error("a default must be a literal", default or function) from None
    return Notation(text, function.name, [x.arg for x in given.args], attributes, statements, outputs)


def _statements(text: Text, body: Sequence[ast.stmt]) -> list[Statement]:
    if not body:
        raise Error(f"the notation has no statement\n  {_FORM}")
    pairs = zip(body, [*body[1:], None], strict=True)
    return [
        _statement(text, node, _clauses(following))
        for position, (node, following) in enumerate(pairs)
        if not (_clauses(node) and position and not _clauses(body[position - 1]))
    ]


def _clauses(node: ast.stmt | None) -> list[ast.expr]:
    """What follows `where`, which `_as_python` has made a statement of its own."""
    match node:
        case ast.Expr(ast.Tuple([ast.UnaryOp(ast.UAdd(), ast.Name("_")), *clauses])):
            return clauses
    return []


def _statement(text: Text, node: ast.stmt, clauses: Sequence[ast.expr]) -> Statement:
    target: ast.expr
    match node:
        case ast.Assign([target], value) | ast.AugAssign(target, _, value):
            rest = text.lines[(target.end_lineno or 1) - 1].encode()[target.end_col_offset :].decode()
            sign = rest.partition("=")[0].strip() + "="
        case _:
            raise text.error("this is not a statement", node, remedy=_FORM)
    written = target.value if isinstance(target, ast.Subscript) else target
    if sign not in _COMBINERS or not isinstance(written, ast.Name):
        raise text.error("this is not a statement", node, remedy=_FORM)
    ranges, conditions = dict[str, ast.Call](), []
    for clause in clauses:
        match clause:
            case ast.Compare(ast.Name(index), [ast.In()], [ast.Call(ast.Name("range")) as call]):
                if ranges.setdefault(index, call) is not call:
                    raise text.error(f"{index} has two ranges", ranges[index], call)
            case _:
                conditions.append(clause)
    return Statement(written.id, target, _COMBINERS[sign], value, ranges, conditions)
