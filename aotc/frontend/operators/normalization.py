"""Normalizations. Variances are taken of centered values, which stays accurate far from zero."""

from collections.abc import Sequence

from aotc.frontend.arguments import dtype_of
from aotc.frontend.operators.indexing import along
from aotc.frontend.operators.reductions import lp_norm
from aotc.frontend.precision import wide, widened
from aotc.frontend.registry import Node, operator
from aotc.ir import Tensor, ops


def _moments(x: Tensor, axes: ops.Axes) -> tuple[Tensor, Tensor]:
    mean = x.mean(axes, keepdims=True)
    return mean, ((x - mean) * (x - mean)).mean(axes, keepdims=True)


def _standardized(x: Tensor, axes: ops.Axes, epsilon: float) -> Tensor:
    mean, variance = _moments(x, axes)
    return (x - mean) * (1 / ops.sqrt(variance + epsilon))


def _axes_from(axis: int, x: Tensor) -> range:
    return range(ops.normalize_axis(axis, x.rank), x.rank)


def _affine(y: Tensor, scale: Tensor, bias: Tensor | None = None) -> Tensor:
    y *= ops.broadcast_to(scale.astype(y.dtype), y.shape)
    return y if bias is None else y + ops.broadcast_to(bias.astype(y.dtype), y.shape)


@operator("LayerNormalization")
def layer_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[Tensor]:
    mean, variance = _moments(wide(x), _axes_from(axis, x))
    inverse, stash = 1 / ops.sqrt(variance + epsilon), dtype_of(stash_type)
    return [
        _affine((wide(x) - mean) * inverse, scale, bias).astype(x.dtype),
        mean.astype(stash),
        inverse.astype(stash),
    ]


# onnxruntime's optimizer writes the second name into the standard domain.
@operator("RMSNormalization", "SimplifiedLayerNormalization")
def rms_norm(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> list[Tensor]:
    x = wide(x)
    inverse = 1 / ops.sqrt((x * x).mean(_axes_from(axis, x), keepdims=True) + epsilon)
    return [_affine(x * inverse, scale).astype(scale.dtype), inverse.astype(dtype_of(stash_type))]


@operator("InstanceNormalization")
@widened
def instance_norm(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    return _affine(
        _standardized(x, range(2, x.rank), epsilon), along(scale, 1, x.rank), along(bias, 1, x.rank)
    )


@operator("GroupNormalization")
@widened
def group_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    node: Node,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    groups = x.reshape(x.shape[0], num_groups, x.shape[1] // num_groups, *x.shape[2:])
    y = _standardized(groups, range(2, groups.rank), epsilon)
    if node.opset >= 21:  # before that, there is one scale for each group
        y = y.reshape(*x.shape)
    return _affine(y, along(scale, 1, y.rank), along(bias, 1, y.rank)).reshape(*x.shape)


@operator("BatchNormalization")
def batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    node: Node,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> list[Tensor]:
    data = wide(x)

    def placed(parameter: Tensor) -> Tensor:
        parameter = parameter.astype(data.dtype)
        return along(parameter, 1, x.rank) if spatial and x.rank > 1 else parameter

    used, running = (placed(mean), placed(variance)), []
    if training_mode or node.output_count > 1:
        used = _moments(data, [0, *range(2, x.rank)] if spatial else [0])
        for old, new in zip((mean, variance), used, strict=True):
            running.append(
                (placed(old) * momentum + new * (1 - momentum)).reshape(*old.shape).astype(old.dtype)
            )
    factor = placed(scale) / ops.sqrt(used[1] + epsilon)
    return [_affine(data, factor, placed(bias) - used[0] * factor).astype(x.dtype), *running]


@operator("MeanVarianceNormalization")
@widened
def mean_variance_norm(x: Tensor, *, axes: Sequence[int] = (0, 2, 3), epsilon: float = 1e-9) -> Tensor:
    mean, variance = _moments(x, axes or None)
    return (x - mean) / (ops.sqrt(variance) + epsilon)


@operator("LpNormalization")
@widened
def lp_normalization(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    norm = lp_norm(x, (axis,), p)
    return ops.where(norm.equals(0), 0, x / norm)


@operator("LRN")
@widened
def local_response_norm(
    x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1
) -> Tensor:
    near = ops.padded_view(x, [*x.shape, size], lambda *i: (i[0], i[1] + i[-1] - (size - 1) // 2, *i[2:-1]))
    return x / ops.apply("pow", bias + alpha / size * (near * near).sum(-1), beta)
