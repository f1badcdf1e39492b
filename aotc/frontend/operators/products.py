"""Matrix products, and the determinant."""

from aotc.frontend.arguments import shape_of
from aotc.frontend.precision import real, widened
from aotc.frontend.registry import inline, operator
from aotc.ir import Tensor, control, ops, shapes
from aotc.ir.symbolic import Dim

inline("GroupedMatMul")


@operator("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return (a @ b).astype(a.dtype)


def transposed(x: Tensor, wanted: int = 1) -> Tensor:
    """With the last two axes swapped, if it has two."""
    return ops.moveaxis(x, -1, -2) if wanted and x.rank > 1 else x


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
    def scaled(x: Tensor, factor: float) -> Tensor:
        return x if factor == 1 else real(x) * factor

    shape_of(b, 2)
    y = scaled(transposed(a, transA) @ transposed(b, transB), alpha)
    if c is not None and beta != 0:
        y, c = (y, c) if alpha == beta == 1 else (real(y), real(c) * beta)
        y += ops.broadcast_to(c, y.shape)
    return y.astype(a.dtype)


@operator("Det")
@widened
def determinant(x: Tensor) -> Tensor:
    """By Gaussian elimination with partial pivoting."""
    count = shapes.require_equal(x.builder, x.shape[-2], x.shape[-1], "the matrix is not square")
    x = ops.conform(x, (*x.shape[:-2], count, count), "the matrix")
    rows = ops.arange(x.builder, count)[:, None]

    def eliminate(k: Dim, carried: list[Tensor]) -> tuple[Dim, list[Tensor], list[Tensor]]:
        matrix, product = carried
        best = ops.reduce(
            "argmax", ops.where(rows >= k, abs(ops.narrow(matrix, -1, k, 1)), -1), -2, keepdims=True
        )
        swapped = ops.where(rows.equals(k), best, ops.where(rows.equals(best), k, rows))
        matrix = ops.take_along(matrix, ops.broadcast_to(swapped, x.shape), -2)
        row, column = ops.narrow(matrix, -2, k, 1), ops.narrow(matrix, -1, k, 1)
        pivot = ops.narrow(row, -1, k, 1)
        matrix -= ops.where((rows > k) & ~pivot.equals(0), column / pivot, 0) * row
        return 1, [matrix, product * ops.where(best.equals(k), pivot, -pivot)], []

    ones = ops.full(x.builder, (*x.shape[:-2], 1, 1), 1, x.dtype)
    return ops.squeeze(control.loop(x.builder, count, [x, ones], eliminate)[1], (-2, -1))
