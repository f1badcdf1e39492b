"""The backend of `torch.compile(model, backend="aotc")`."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import torch

import aotc
from aotc.bundle.caching import cached_bundle
from aotc.bundle.call import Array
from aotc.errors import Error, unknown
from aotc.pytorch import functional, require_extra
from aotc.pytorch.frozen import Frozen
from aotc.pytorch.tensors import as_array, as_tensor, inverse
from aotc.pytorch.traced import Role, Traced


@dataclass(frozen=True)
class Options:
    target: str = "cpu"
    precision: str = "full"
    threads: int | None = None  # PyTorch's by default
    device: int | None = None
    emulate: bool = False


def backend(
    module: torch.fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., list[Any]]:
    """Every `mode` is the same to it. The build waits for the first call, which has the real weights."""
    require_extra()
    known = [field.name for field in fields(Options)]
    if wrong := [name for name in options or () if name not in known]:
        raise unknown("the aotc backend", "option", wrong[0], known)
    return _Compiled(Traced(module), Options(**options or {})).run


class _Compiled:
    """Dynamo calls one graph for all modules of a kind, so it has a bundle for each set of parameters."""

    def __init__(self, traced: Traced, options: Options) -> None:
        self._traced, self._options = traced, options
        self._parameters, self._changed = self._having(Role.PARAMETER), self._having(Role.CHANGED)
        self._bundles: dict[tuple[int, ...], _Bundle] = {}
        self._varying: set[int] = set()  # buffers and floats that have turned out to be inputs
        self._computes = bool(self._changed) or not all(result.is_view for result in traced.results)

    def run(self, *args: Any) -> list[Any]:
        traced = self._traced
        if traced.needs_gradients:
            raise Error(
                "this call needs gradients, and aotc compiles for inference only\n"
                "  Call the model inside `with torch.no_grad():` or `with torch.inference_mode():`."
            )
        arrays = iter(self._bundle_for(args).run(args) if self._computes else ())
        views = iter(traced.take_views(*args) if traced.take_views else ())
        results = []
        for result in traced.results:
            if result.is_view:
                results.append(next(views))
            elif not result.is_tensor:
                results.append(next(arrays).item())
            else:
                tensor = as_tensor(next(arrays))
                results.append(tensor.permute(inverse(result.order)) if result.order else tensor)
        for at, array in zip(self._changed, arrays, strict=True):
            args[at].detach().copy_(as_tensor(array))
        return results

    def _bundle_for(self, args: Sequence[Any]) -> "_Bundle":
        if self._changed:
            self._check_apart(args)
        key = tuple([id(args[at]) for at in self._parameters])
        if bundle := self._bundles.get(key):
            if not (changed := bundle.frozen.changed(args)):
                return bundle
            if not set(changed).intersection(self._parameters):
                self._varying.update(changed)
        else:
            for at in self._parameters:  # the bundle goes with them, before their ids can be used again
                weakref.finalize(args[at], self._bundles.pop, key, None).atexit = False
        for value in args:
            if isinstance(value, torch.Tensor) and value.device.type != "cpu":
                raise Error(
                    f"a tensor is on {value.device}, and aotc takes those on the CPU\n"
                    '  Move the model and its inputs with .cpu(); options={"target": ...} runs it on a card.'
                )
        tensors, floats = (
            [at for at in self._having(*roles) if at not in self._varying]
            for roles in ((Role.PARAMETER, Role.BUFFER), (Role.FLOAT,))
        )
        bundle = self._bundles[key] = _Bundle(
            self._traced, args, Frozen(args, tensors, floats), self._options
        )
        return bundle

    def _check_apart(self, args: Sequence[Any]) -> None:
        storages = [x.untyped_storage().data_ptr() if isinstance(x, torch.Tensor) else 0 for x in args]
        if any(storages[at] and storages.count(storages[at]) > 1 for at in self._changed):
            raise Error(
                "the model changes a tensor in place that shares its memory with another of its inputs\n"
                "  Pass a .clone() of one of them."
            )

    def _having(self, *roles: Role) -> list[int]:
        return [at for at, argument in enumerate(self._traced.arguments) if argument.role in roles]


class _Bundle:
    def __init__(self, traced: Traced, args: Sequence[Any], frozen: Frozen, options: Options) -> None:
        self.frozen, self._traced, self._options = frozen, traced, options
        self._fed = functional.fed_positions(traced, frozen.values)
        self._inputs = [(functional.input_name(at), at, traced.arguments[at].order) for at in self._fed]
        model = self._load(args)
        # The exporter may fix a size that Dynamo left open. Each value of it then needs its own build.
        fixed = {
            (entry.name, place): size
            for entry, (_, at, order) in zip(model.get_inputs(), self._inputs, strict=True)
            for place, size in enumerate(entry.shape)
            if isinstance(size, int) and (order[place] if order else place) in traced.arguments[at].open_axes
        }
        self._fixed_axes, self._models = list(fixed), {tuple(fixed.values()): model}

    def run(self, args: Sequence[Any]) -> list[Array]:
        feeds = self._feeds(args)
        sizes = tuple([feeds[name].shape[place] for name, place in self._fixed_axes])
        if sizes not in self._models:
            self._models[sizes] = self._load(args, sizes)
        return self._models[sizes].run(None, feeds)

    def _load(self, args: Sequence[Any], sizes: tuple[int, ...] = ()) -> "aotc.Model":
        traced, options = self._traced, self._options

        def build(folder: Path) -> None:
            model = functional.export(traced, args, self.frozen.values)
            settings: dict[str, Any] = {"target": options.target, "precision": options.precision}
            aotc.build(model, folder, inputs=self._feeds(args), external_weights=True, **settings)

        modes = torch.get_default_dtype(), torch.is_autocast_enabled("cpu"), torch.get_autocast_dtype("cpu")
        described = [_describe(args[at], traced.arguments[at].open_axes) for at in self._fed]
        key = [
            repr((options.precision, modes, described, sizes)),
            *traced.identity(),
            *self.frozen.identity(),
        ]
        return aotc.load(
            cached_bundle("torch", key, options.target, build),
            threads=options.threads or torch.get_num_threads(),
            device=options.device,
            emulate=options.emulate,
        )

    def _feeds(self, args: Sequence[Any]) -> dict[str, Array]:
        feeds = {}
        for name, at, order in self._inputs:
            array = as_array(args[at]) if isinstance(args[at], torch.Tensor) else np.array(args[at])
            feeds[name] = array.transpose(order) if order else array
        return feeds


def _describe(value: Any, open_axes: Sequence[int]) -> str:
    if not isinstance(value, torch.Tensor):
        return "open" if open_axes else repr(value)
    return f"{value.dtype} {[None if axis in open_axes else size for axis, size in enumerate(value.shape)]}"
