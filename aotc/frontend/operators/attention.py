"""Attention and rotary embeddings. Heads are laid out as `[batch, head, position, channel]`."""

import math
from functools import reduce

from aotc.frontend.arguments import dtype_of, one_of, shape_of
from aotc.frontend.operators.softmax import softmax
from aotc.frontend.precision import wide
from aotc.frontend.registry import inline, operator
from aotc.ir import Tensor, dtypes, ops, shapes
from aotc.ir import symbolic as sym
from aotc.ir.dtypes import BOOL, INT64
from aotc.ir.shapes import InvalidGraph
from aotc.ir.symbolic import Dim

inline("LinearAttention")
inline("FlexAttention", domain="ai.onnx.preview")


def split_heads(x: Tensor, heads: Dim) -> Tensor:
    """`[batch, position, head * channel]` as heads; a tensor of rank 4 is that already."""
    if len(shape_of(x, 3, 4)) == 4:
        return x
    if heads == 0:
        raise InvalidGraph("an input of rank 3 needs the number of heads")
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads).transpose(0, 2, 1, 3)


def merge_heads(x: Tensor) -> Tensor:
    batch, heads, length, channels = x.shape
    return x.transpose(0, 2, 1, 3).reshape(batch, length, heads * channels)


def after(past: Tensor | None, new: Tensor) -> Tensor:
    return ops.concat([past, new], 2) if past else new


def _for_each_head(x: Tensor, heads: Dim) -> Tensor:
    """Consecutive query heads share one head of keys or values."""
    shared = heads // x.shape[1]
    shapes.require_equal(x.builder, shared * x.shape[1], heads, "the query heads do not form equal groups")
    return ops.view(x, ops.replaced(x.shape, 1, heads), lambda b, h, *i: (b, h // shared, *i))


def scores(query: Tensor, key: Tensor, scale: float | None) -> Tensor:
    """In fp32 or wider, since the products may exceed what fp16 holds."""
    products = wide(query) @ wide(_for_each_head(key, query.shape[1])).transpose(0, 1, 3, 2)
    return products * (scale or 1 / ops.sqrt(ops.lift(query.builder, query.shape[-1], products.dtype)))


def capped(logits: Tensor, softcap: float) -> Tensor:
    return ops.tanh(logits / softcap) * softcap if softcap > 0 else logits


def mixed(weights: Tensor, value: Tensor) -> Tensor:
    return (weights @ _for_each_head(value, weights.shape[1]).astype(weights.dtype)).astype(value.dtype)


def distances(logits: Tensor, offset: Tensor | Dim) -> Tensor:
    """How far each key lies after each query, whose own positions start at `offset`."""
    return ops.formula(logits.builder, logits.shape[2:], lambda query, key: key - query) - offset


def key_positions(logits: Tensor) -> Tensor:
    return ops.arange(logits.builder, logits.shape[3])


def per_batch(vector: Tensor) -> Tensor:
    return vector.astype(INT64).reshape(vector.size, 1, 1, 1)


def penalty(visible: Tensor, like: Tensor, hidden: float = -math.inf) -> Tensor:
    """A mask as a term to add to the scores."""
    return ops.where(visible, ops.constant(like.builder, 0, like.dtype), hidden)


@operator("Attention")
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    is_causal: int = 0,
    kv_num_heads: int = 0,
    left_window_size: int = -1,
    q_num_heads: int = 0,
    qk_matmul_output_mode: int = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0,
    softmax_precision: int = 1,
) -> list[Tensor]:
    one_of("qk_matmul_output_mode", qk_matmul_output_mode, range(4))
    query = split_heads(q, q_num_heads)
    key, value = (
        after(past_key, split_heads(k, kv_num_heads)),
        after(past_value, split_heads(v, kv_num_heads)),
    )
    raw = scores(query, key, scale)
    offset = past_key.shape[2] if past_key else per_batch(lengths) - query.shape[2] if lengths else 0
    ahead = distances(raw, offset)
    limits = [
        ahead <= 0 if is_causal else None,
        ahead <= right_window_size if right_window_size >= 0 else None,
        ahead >= -left_window_size if left_window_size >= 0 else None,
        lengths and key_positions(raw) < per_batch(lengths),
    ]
    terms = [penalty(reduce(Tensor.__and__, filter(None, limits)), raw)] if any(limits) else []
    if mask:
        term = penalty(mask, raw) if mask.dtype == BOOL else mask.astype(raw.dtype)
        terms.append(ops.padded_view(term, (*term.shape[:-1], key.shape[2]), lambda *i: i, -math.inf))
    bias = reduce(Tensor.__add__, terms) if terms else None
    logits = capped(raw, softcap) + (ops.broadcast_to(bias, raw.shape) if bias else 0)
    weights = softmax(logits.astype(max(raw.dtype, dtypes.arithmetic(dtype_of(softmax_precision))))).astype(
        raw.dtype
    )
    y = mixed(weights, value).astype(q.dtype)
    if bias and (mask or lengths or left_window_size >= 0):  # a query that sees no key gives zeros
        is_blind = bias.max(-1, keepdims=True).equals(-math.inf)
        y, weights = ops.where(is_blind, 0, y), ops.where(is_blind, 0, weights)
    stage = [raw, capped(raw, softcap), logits, weights][qk_matmul_output_mode]
    return [merge_heads(y) if q.rank == 3 else y, key, value, stage.astype(q.dtype)]


def rotated(x: Tensor, cos: Tensor, sin: Tensor, interleaved: int) -> Tensor:
    """Turns pairs of the first channels by angles that are given as `[batch, position, pair]`."""
    pairs = cos.shape[-1]
    shape = (*x.shape[:3], 2 * pairs)
    shapes.require(
        x.builder, sym.at_least(x.shape[3], 2 * pairs), "there are more angles than pairs of channels"
    )

    def split(channel: Dim) -> tuple[Dim, Dim]:
        """The pair that a channel is in, and which of the two it is."""
        return (channel // 2, channel % 2) if interleaved else (channel % pairs, channel // pairs)

    def partner(channel: Dim) -> Dim:
        return channel + 1 - channel % 2 * 2 if interleaved else (channel + pairs) % (2 * pairs)

    def spread(table: Tensor) -> Tensor:
        table = ops.broadcast_to(wide(table), (x.shape[0], x.shape[2], pairs))
        return ops.view(
            table, shape, lambda batch, _, position, channel: (batch, position, split(channel)[0])
        )

    own, other = (
        ops.narrow(wide(x), 3, 0, 2 * pairs),
        ops.view(wide(x), shape, lambda *i: (*i[:3], partner(i[3]))),
    )
    sign = ops.formula(x.builder, [2 * pairs], lambda channel: split(channel)[1] * 2 - 1).astype(own.dtype)
    turned = own * spread(cos) + other * sign * spread(sin)
    return ops.concat([turned.astype(x.dtype), x[..., 2 * pairs :]], 3)


@operator("RotaryEmbedding")
def rotary_embedding(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    positions: Tensor | None = None,
    *,
    interleaved: int = 0,
    num_heads: Dim = 0,
    rotary_embedding_dim: Dim = 0,
) -> Tensor:
    heads = split_heads(x, num_heads)
    pairs = (heads.shape[3] if rotary_embedding_dim == 0 else rotary_embedding_dim) // 2
    cos, sin = ((ops.take(table, positions) if positions else table)[..., :pairs] for table in (cos, sin))
    y = rotated(heads, cos, sin, interleaved)
    return merge_heads(y) if x.rank == 3 else y
