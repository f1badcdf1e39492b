"""A model whose product has schedules that misbehave on purpose, and a default far slower than the rest."""

import json
from dataclasses import dataclass, replace

import numpy as np
import onnx
import onnx.parser

import aotc
from aotc.targets.cpu.backend import CpuBackend
from aotc.targets.kernel import Kernel
from tests.graphs import assert_close, noise

WEIGHTS = noise(64, 48)
REPEAT = "for (int i = 0; i < {}; i++) KERNEL(pool, args); return 0;"
BODIES = {
    "default": REPEAT.format(400),
    "slower": REPEAT.format(4000),
    "fast": REPEAT.format(1),
    "middling": REPEAT.format(40),
    "idle": "return 0;",  # the fastest of all, but it writes nothing
    "crash": "__builtin_trap();",
    "hang": 'for (;;) __asm__ volatile("");',
    "broken": "this is not C",
}


@dataclass(frozen=True)
class Rigged:
    behaviour: str
    copy: int = 0


def model(rows=16):
    text = f'<ir_version: 9, opset_import: ["": 20]> g (float[{rows}, 64] x) => (y) {{ y = MatMul(x, w) }}'
    proto = onnx.parser.parse_model(text)
    proto.graph.initializer.append(onnx.numpy_helper.from_array(WEIGHTS, "w"))
    return proto


def rig(monkeypatch, *behaviours):
    schedules = [Rigged(behaviour, copy) for copy, behaviour in enumerate(["default", *behaviours])]

    def lower(self, group, schedule=None):
        [launch] = _lower(self, group, next(iter(_schedules(self, group)), None))
        if not self.schedules(group):
            return [launch]
        behaviour, inner = (schedule or schedules[0]).behaviour, launch.kernel
        symbol, body = f"{inner.symbol}_{behaviour}", BODIES[behaviour].replace("KERNEL", inner.symbol)
        source = f"{inner.source}\nSHARED int {symbol}(aotc_pool *pool, const aotc_arg *args) {{ {body} }}"
        return [replace(launch, kernel=Kernel(symbol, behaviour, source))]

    monkeypatch.setattr(
        CpuBackend, "schedules", lambda self, group: schedules if _schedules(self, group) else []
    )
    monkeypatch.setattr(CpuBackend, "lower", lower)


_lower, _schedules = CpuBackend.lower, CpuBackend.schedules


def build(folder, **options):
    """Gives the behaviour of the bundle's kernel, once its results are checked."""
    options = {"records": folder / "records.jsonl", "threads": 1 if "tune" in options else None, **options}
    loaded, x = aotc.load(aotc.build(model(), folder / "m.aotc", **options)), noise(16, 64)
    assert_close(loaded.run(None, {"x": x}), [np.float32(x @ WEIGHTS)])
    [step] = loaded.manifest.kernels["cpu"]
    return step["kind"]


def lines(folder):
    return [json.loads(line) for line in (folder / "records.jsonl").read_text().splitlines()]
