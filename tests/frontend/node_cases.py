"""ONNX's node test cases, for any way of running a model.

A runner takes a model and its inputs by name, and gives the outputs.
"""

import functools
import warnings
from dataclasses import dataclass

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests

from aotc.frontend import NeedsConstant, Specialization, import_model
from aotc.ir import dtypes, evaluate

_SKIPPED_DOMAINS = ("ai.onnx.ml", "ai.onnx.preview.training")
_NOT_NUMERIC = (onnx.TensorProto.STRING, onnx.TensorProto.COMPLEX64, onnx.TensorProto.COMPLEX128)

_RANDOM = "the expected values are NumPy's random numbers"
_IMAGE = "decoding image files is not numeric work, and is refused"
CANNOT_PASS = {
    **{
        f"test_bernoulli{kind}{form}": _RANDOM
        for kind in ("", "_double", "_seed")
        for form in ("", "_expanded")
    },
    **{f"test_training_dropout{kind}": _RANDOM for kind in ("", "_mask", "_default", "_default_mask")},
    **{
        f"test_image_decoder_decode_{kind}_rgb": _IMAGE
        for kind in ("bmp", "jpeg", "jpeg2k", "png", "pnm", "tiff", "webp")
    },
    **{f"test_image_decoder_decode_jpeg_{colors}": _IMAGE for colors in ("bgr", "grayscale")},
    **dict.fromkeys(
        ("test_dft_inverse", "test_dft_inverse_opset19"),
        "zeros are expected to within 1e-7, of sums whose fp32 terms are in the hundreds",
    ),
    "test_attention_4d_causal_fp16_expanded": "the expected values round Softmax's own steps to fp16",
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "the expected values count the overhang of ceil_mode, unlike the other cases and onnxruntime"
    ),
}


@dataclass(frozen=True)
class Case:
    name: str
    model: onnx.ModelProto
    data: list  # pairs of inputs by name and expected outputs
    rtol: float
    atol: float


def through_evaluator(model, feeds, constants=()):
    """Fixes only the inputs that the compiler asks for, and the `constants`."""
    try:
        graph, signature = import_model(model, Specialization(constants={n: feeds[n] for n in constants}))
    except NeedsConstant as need:
        if set(need.inputs) <= set(constants):
            raise
        return through_evaluator(model, feeds, {*constants, *need.inputs})
    return evaluate.run(graph, [feeds[spec.name] for spec in signature.inputs])


@functools.cache
def cases():
    """Those whose inputs and outputs are all numeric or boolean tensors."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the generators overflow on purpose
        generated = load_model_tests(kind="node")
    return [_case(test) for test in generated if _is_numeric(test.model)]


def parameters(cannot_pass=None):
    """The cases for `pytest.mark.parametrize`. `cannot_pass` explains a runner's own failures."""
    reasons = CANNOT_PASS | (cannot_pass or {})

    def marks(name):
        return [pytest.mark.xfail(reason=reasons[name], run=False)] if name in reasons else []

    return [pytest.param(case, id=case.name, marks=marks(case.name)) for case in cases()]


def check(case, runner):
    for feeds, expected in case.data:
        outputs = runner(case.model, feeds)
        for actual, wanted in zip(outputs, expected, strict=True):
            assert_close(actual, wanted, case.rtol, case.atol)


def assert_close(actual, expected, rtol, atol):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if not dtypes.is_float(expected.dtype):
        np.testing.assert_array_equal(actual, expected)
        return
    if expected.dtype.name == "bfloat16":  # as ONNX's own runner: the cases' `rtol` is below one ulp
        rtol = max(rtol, 2**-6)
    np.testing.assert_allclose(actual.astype(np.float64), expected.astype(np.float64), rtol, atol)


def _is_numeric(model):
    types = [value.type for value in (*model.graph.input, *model.graph.output)]
    are_numbers = all(
        t.HasField("tensor_type") and t.tensor_type.elem_type not in _NOT_NUMERIC for t in types
    )
    return are_numbers and not any(opset.domain in _SKIPPED_DOMAINS for opset in model.opset_import)


def _case(test):
    def array(value):
        return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)

    names = [value.name for value in test.model.graph.input]
    data = [
        (dict(zip(names, map(array, inputs), strict=False)), list(map(array, outputs)))
        for inputs, outputs in test.data_sets
    ]
    return Case(test.name, test.model, data, test.rtol, test.atol)
