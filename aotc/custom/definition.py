"""An operator as a user defines it, and how a model's nodes find it."""

import inspect
import runpy
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from inspect import Parameter
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from aotc.custom import arithmetic, statements, syntax
from aotc.custom.tracing import Traced, builder_of, typed
from aotc.errors import Error
from aotc.frontend import registry
from aotc.ir import Builder, Tensor

_STANDARD_DOMAINS = ("", "ai.onnx.ml", registry.MICROSOFT)


class Definition:
    """A function from tensors to tensors. Its keyword-only parameters are its attributes."""

    def __init__(
        self, source: str | Callable[..., Any], name: str | None = None, domain: str | None = None
    ) -> None:
        self._body = syntax.parse(source) if isinstance(source, str) else source
        self.domain = domain
        if isinstance(self._body, syntax.Notation):
            own_name, self.signature = self._body.name, _signature(self._body)
        elif callable(source):
            own_name, self.signature = getattr(source, "__name__", ""), _with_attributes(source)
        else:
            raise Error(
                f"an operator is a function or a string of index notation, not a {type(source).__name__}"
            )
        self.name = name or (own_name if own_name.isidentifier() else "")

    def bind(self, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> inspect.BoundArguments:
        try:
            return self.signature.bind(*inputs, **attributes)
        except TypeError as problem:
            raise Error(f"the operator takes {self.signature}: {problem}") from None

    def trace(self, builder: Builder, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> list[Tensor]:
        """Adds the operator to a graph."""
        bound = self.bind(inputs, attributes)
        if not isinstance(self._body, syntax.Notation):
            with blaming(inspect.getsourcefile(self._body) if inspect.isfunction(self._body) else None):
                results = self._body(*inputs, **attributes)
                listed = results if isinstance(results, tuple | list) else [results]
                return [arithmetic.settled(typed(builder, y)) for y in listed]
        bound.apply_defaults()
        tensors = [arithmetic.settled(typed(builder, x)) for x in bound.args]
        plain = {
            k: v.tolist() if isinstance(v, np.generic | np.ndarray) else v for k, v in bound.kwargs.items()
        }
        return statements.run(builder, self._body, tensors, plain)

    def output_names(self, count: int) -> Sequence[str]:
        if isinstance(self._body, syntax.Notation) and len(set(self._body.outputs)) == count:
            return self._body.outputs
        return [f"y{position}" for position in range(count)] if count > 1 else ["y"]

    def inline(self, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> list[Traced] | None:
        """The results, where another operator's function calls this one."""
        builder = builder_of([*inputs, *attributes.values()])
        return list(map(Traced, self.trace(builder, inputs, attributes))) if builder else None

    def for_nodes(self) -> registry.Operator:
        def define(*inputs: Tensor | None, node: registry.Node, **attributes: Any) -> list[Tensor]:
            origin = node.builder.origin
            try:
                results = self.trace(node.builder, [x and Traced(x) for x in inputs], attributes)
            except Error as problem:
                raise Error(f"{origin}: {problem}") from problem
            if len(results) < node.output_count:
                raise Error(
                    f"{origin} has {node.output_count} outputs, but its definition gives {len(results)}"
                )
            return results

        return registry.Operator(1, define, inspect.signature(define))


Operators: TypeAlias = str | PathLike[str] | Definition | Iterable["Operators"] | Mapping[str, Definition]


def lookup(operators: Operators | None) -> registry.Custom:
    """An operator without a domain serves every domain but the standard ones."""
    table: dict[tuple[str | None, str], Definition] = {}
    for name, definition in _named(operators or ()):
        if table.setdefault((definition.domain, name), definition) is not definition:
            raise Error(f"there are two operators named {name}\n  Give each its own name= or domain=.")
    entries = {key: definition.for_nodes() for key, definition in table.items()}
    return lambda domain, name: (
        entries.get((domain, name)) or (None if domain in _STANDARD_DOMAINS else entries.get((None, name)))
    )


@contextmanager
def blaming(file: str | None) -> Iterator[None]:
    """Turns a failure of the user's code into an error that shows their line."""
    try:
        yield
    except Exception as problem:
        frames = [frame for frame in traceback.extract_tb(problem.__traceback__) if frame.filename == file]
        cause = str(problem) if isinstance(problem, Error) else f"{type(problem).__name__}: {problem}"
        place = [
            f"\n  In {file}, line {frame.lineno}: {frame.line}".removesuffix(": ") for frame in frames[-1:]
        ]
        raise Error("".join([cause, *place])) from problem


def _with_attributes(function: Callable[..., Any]) -> inspect.Signature:
    """A default other than None starts the attributes, as a * does."""
    parameters, is_attribute = [], False
    for each in inspect.signature(function).parameters.values():
        is_attribute = is_attribute or (each.default is not None and each.default is not each.empty)
        is_moved = is_attribute and each.kind == each.POSITIONAL_OR_KEYWORD
        parameters.append(
            Parameter(each.name, each.KEYWORD_ONLY if is_moved else each.kind, default=each.default)
        )
    return inspect.Signature(parameters)


def _signature(notation: syntax.Notation) -> inspect.Signature:
    inputs = [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in notation.inputs]
    attributes = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=Parameter.empty if default is ... else default)
        for name, default in notation.attributes.items()
    ]
    try:
        return inspect.Signature([*inputs, *attributes])
    except ValueError as problem:
        raise Error(f"the operator has a {problem}") from None


def _named(operators: Operators) -> Iterator[tuple[str, Definition]]:
    if isinstance(operators, str | PathLike):
        yield from _in_file(Path(operators))
    elif isinstance(operators, Definition):
        if not operators.name:
            raise Error(
                'an operator has no name for nodes to find it by\n  Pass it as ops={"Name": operator}.'
            )
        yield operators.name, operators
    elif isinstance(operators, Mapping) and all(isinstance(x, Definition) for x in operators.values()):
        yield from operators.items()
    elif isinstance(operators, Iterable) and not isinstance(operators, Mapping):
        for each in operators:
            yield from _named(each)
    else:
        raise Error(f"ops takes files and operators, not {operators!r}\n  Make one with aotc.operator.")


def _in_file(path: Path) -> list[tuple[str, Definition]]:
    """Runs the file as Python runs a script, with its neighbours importable."""
    if not path.is_file():
        raise Error(f"there is no file of operators at {path}")
    folder = str(path.absolute().parent)
    sys.path.insert(0, folder)
    try:
        with blaming(str(path)):
            variables = runpy.run_path(str(path), run_name=path.stem)
    finally:
        sys.path.remove(folder)
    found = [(x.name or name, x) for name, x in variables.items() if isinstance(x, Definition)]
    if not found:
        raise Error(
            f"{path} defines no operator\n  Make one with aotc.operator: see docs/custom-operators.md."
        )
    return found
