"""Non-maximum suppression."""

import math

from aotc.frontend.arguments import dim, scalar, shape_of
from aotc.frontend.operators.selection import unraveled
from aotc.frontend.registry import operator
from aotc.ir import Tensor, control, dtypes, ops
from aotc.ir import symbolic as sym
from aotc.ir.dtypes import INT64
from aotc.ir.symbolic import Dim


@operator("NonMaxSuppression")
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    limit: Tensor | None = None,
    iou_threshold: Tensor | None = None,
    score_threshold: Tensor | None = None,
    *,
    center_point_box: int = 0,
) -> Tensor:
    """Each round keeps the best box that is left of every class, and drops those that overlap it."""
    builder, (batch, classes, count) = boxes.builder, shape_of(scores, 3)
    boxes = ops.conform(boxes, (batch, count, 4), "the boxes")
    passes = scores > scalar(score_threshold) if score_threshold else scores.equals(scores)
    candidates, is_present = _compacted(passes)
    lowest = dtypes.limits(scores.dtype)[0]
    ranks = ops.where(is_present, ops.maximum(ops.take_along(scores, candidates, 2), lowest), -math.inf)
    own = ops.gather(boxes, (*candidates.shape, 4), lambda image, *i: (image, candidates[..., None], i[-1]))
    first, second = own[..., :2], own[..., 2:]
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    low, high = ops.minimum(first, second), ops.maximum(first, second)

    def area(sides: Tensor) -> Tensor:
        return sides[..., 0] * sides[..., 1]

    def keep_one(_: Dim, carried: list[Tensor]) -> tuple[Dim, list[Tensor], list[Tensor]]:
        [left] = carried
        best = ops.reduce("argmax", left, 2, keepdims=True)
        place = ops.broadcast_to(best[..., None], (batch, classes, 1, 2))
        best_low, best_high = ops.take_along(low, place, 2), ops.take_along(high, place, 2)
        shared = area(ops.maximum(ops.minimum(high, best_high) - ops.maximum(low, best_low), 0))
        overlap = shared / (area(high - low) + area(best_high - best_low) - shared)
        is_dropped = overlap > (scalar(iou_threshold) if iou_threshold else 0)
        kept = ops.where(ops.take_along(left, best, 2) > -math.inf, ops.take_along(candidates, best, 2), -1)
        left = ops.where(is_dropped | best.equals(ops.arange(builder, left.shape[2])), -math.inf, left)
        return control.condition_of(left.max() > -math.inf), [left], [kept[..., 0]]

    _, rounds = control.loop(builder, sym.minimum(dim(limit or 0), candidates.shape[2]), [ranks], keep_one)
    kept = rounds.transpose(1, 2, 0)
    offsets = ops.nonzero(kept >= 0)
    return ops.stack([*unraveled(offsets, kept.shape)[:2], ops.take(kept.reshape(kept.size), offsets)], 1)


def _compacted(mask: Tensor) -> tuple[Tensor, Tensor]:
    """The positions of each row's true elements, as wide as the fullest row needs, and which are in use."""
    builder, ones = mask.builder, mask.astype(INT64)
    counts = ones.sum(-1, keepdims=True)
    [width] = ops.to_dims(ops.maximum(counts.max(), 0), signed=False)
    places = ops.where(mask, ops.scan("add", ones, -1) - 1, width)  # the false ones all go to one spare place
    spare = ops.full(builder, (*mask.shape[:-1], width + 1), 0, INT64)
    positions = ops.scatter(
        spare, ops.formula(builder, mask.shape, lambda *i: i[-1]), lambda *i: (*i[:-1], places)
    )
    return positions[..., :width], ops.arange(builder, width) < counts
