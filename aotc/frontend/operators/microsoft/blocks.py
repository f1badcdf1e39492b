"""Weights of a few bits, with a scale for each block. They stay packed: decoding them is never folded."""

from aotc.frontend.arguments import one_of, refuse
from aotc.frontend.operators.microsoft.fused import plus
from aotc.frontend.operators.packed import fields
from aotc.frontend.operators.quantization import dequantize
from aotc.frontend.registry import MICROSOFT, operator
from aotc.ir import Tensor, ops
from aotc.ir import symbolic as sym
from aotc.ir.dtypes import UINT8


@operator("MatMulNBits", domain=MICROSOFT)
def matmul_n_bits(
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    groups: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,  # the least that is allowed; the model's own types are always enough
    weight_prepacked: int = 0,
) -> Tensor:
    refuse(weight_prepacked=weight_prepacked)
    one_of("bits", bits, (2, 4, 8))
    blocks = sym.ceildiv(K, block_size)
    codes, scales = fields(b.reshape(N, -1), bits)[:, :K], scales.reshape(N, blocks)
    if zeros is None:
        zeros = ops.full(a.builder, scales.shape, 1 << (bits - 1), UINT8)
    else:
        zeros = (fields(zeros.reshape(N, -1), bits) if zeros.dtype == UINT8 else zeros.reshape(N, -1))[
            :, :blocks
        ]
    if groups:
        scales, zeros, block_size = ops.take(scales, groups[:K], 1), ops.take(zeros, groups[:K], 1), 1
    return plus(a @ dequantize(codes, scales, zeros, block_size=block_size).transpose(1, 0), bias)


@operator("GatherBlockQuantized", domain=MICROSOFT)
def gather_blocks(
    data: Tensor,
    indices: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Tensor:
    """Gathers first, so that only the rows in use are decoded."""
    gather_axis, quantize_axis = (
        ops.normalize_axis(axis, data.rank) for axis in (gather_axis, quantize_axis)
    )
    indices = ops.where(indices < 0, indices + data.shape[gather_axis], indices)
    blocks = indices / block_size if gather_axis == quantize_axis else indices
    codes, scales = ops.take(data, indices, gather_axis), ops.take(scales, blocks, gather_axis)
    zeros = zeros and ops.take(zeros, blocks, gather_axis)
    if data.dtype == UINT8:
        one_of("bits", bits, (2, 4, 8))
        codes = fields(codes, bits)
        zeros = (
            fields(zeros, bits)[..., : scales.shape[-1]]
            if zeros
            else ops.constant(data.builder, 1 << (bits - 1), UINT8)
        )
    if gather_axis == quantize_axis:
        return dequantize(codes, scales, zeros, axis=0, block_size=1)
    axis = quantize_axis + (indices.rank - 1 if quantize_axis > gather_axis else 0)
    return dequantize(codes, scales, zeros, axis=axis, block_size=block_size)
