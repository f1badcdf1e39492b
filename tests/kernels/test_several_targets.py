import numpy as np
import pytest

import aotc
from aotc.targets import catalog
from tests.graphs import assert_close, noise
from tests.onnx_text import by_onnxruntime, parse

LEVELS = ["x86-64-v4", "x86-64-v3", "x86-64"]
MODEL = """(float[n, 3, 12, 12] x) => (float[] y) {
    a = Conv<pads = [1, 1, 1, 1]>(x, stem)  b = Conv<pads = [1, 1, 1, 1]>(a, fast)  c = Conv(b, narrow)
    d = Flatten(c)  y = MatMul(d, classes)
}"""
SHAPES = {"stem": (96, 3, 3, 3), "fast": (96, 96, 3, 3), "narrow": (24, 96, 1, 1), "classes": (3456, 500)}


@pytest.mark.skipif(catalog.this_arch() != "x86_64", reason="the levels are x86's")
def test_the_levels_share_one_packing_of_the_weights(tmp_path):
    model = parse(MODEL, **{name: noise(*shape) / np.float32(20) for name, shape in SHAPES.items()})
    bundles = [aotc.build(model, tmp_path / str(n), target=LEVELS[:n], external_weights=True) for n in (1, 3)]
    alone, together = ((bundle / "lib/model.weights").stat().st_size for bundle in bundles)
    assert together < 1.001 * alone
    feeds = {"x": noise(9, 3, 12, 12)}
    for level in LEVELS:
        if catalog.runs_here(*catalog.resolve(level)):
            assert_close(aotc.load(bundles[1], target=level).run(None, feeds), by_onnxruntime(model, feeds))
