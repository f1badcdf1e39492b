"""Matrix products."""

from aotc.frontend.registry import operator
from aotc.ir import Tensor, ops


@operator("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


@operator("Gemm")
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    y = (a.transpose(1, 0) if transA else a) @ (b.transpose(1, 0) if transB else b) * alpha
    return y if c is None or beta == 0 else y + ops.broadcast_to(c * beta, y.shape)
