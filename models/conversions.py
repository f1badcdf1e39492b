"""Narrows the zoo's models with onnxruntime's own tools."""

import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace

import onnx
from onnxruntime import quantization

from models.inputs import Feeds


def to_fp16(model: Path, path: Path) -> None:
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    OnnxModel(convert_float_to_float16(onnx.load(model), keep_io_types=True)).save_model_to_file(str(path))


def to_int8(model: Path, path: Path, calibration: Iterable[Feeds], form: str = "QDQ") -> None:
    """Static quantization, with a scale for each channel of the weights."""
    samples = iter(calibration)
    with tempfile.TemporaryDirectory() as folder:
        prepared = Path(folder, "prepared.onnx")
        quantization.quant_pre_process(model, prepared, skip_symbolic_shape=True)
        quantization.quantize_static(
            prepared,
            path,
            SimpleNamespace(get_next=lambda: next(samples, None)),
            quantization.QuantFormat[form],
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            reduce_range=True,  # or onnxruntime's sums saturate on processors without VNNI
        )


def to_int4(model: Path, path: Path) -> None:
    """Every product with a weight becomes a MatMulNBits, with a scale for each 32."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer  # needs the export group

    logging.getLogger(MatMulNBitsQuantizer.__module__).setLevel(logging.WARNING)  # or a line for each node
    quantizer = MatMulNBitsQuantizer(onnx.load(model), block_size=32, is_symmetric=True)
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))
