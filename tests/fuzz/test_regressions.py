"""Faults that random graphs have found, shrunk."""

import aotc
from tests.graphs import assert_close, noise
from tests.onnx_text import by_onnxruntime, parse


def test_a_vector_whose_first_lane_is_padding_has_the_right_address(tmp_path):
    window = "kernel_shape=[3, 3, 3], pads=[1, 1, 1, 1, 1, 1], strides=[2, 2, 2], storage_order=1"
    model = parse(f"(float[n, 32, d, h, 6] x) => (int64[] places) {{ y, places = MaxPool<{window}>(x) }}")
    feeds = {"x": noise(2, 32, 1, 13, 6)}
    bundle = aotc.build(model, tmp_path / "pool.aotc", inputs=feeds)
    assert_close(aotc.load(bundle).run(None, feeds), by_onnxruntime(model, feeds))
