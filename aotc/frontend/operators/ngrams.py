"""Counts of n-grams of integers."""

from collections.abc import Sequence

import numpy as np

from aotc.frontend.arguments import one_of, shape_of
from aotc.frontend.registry import operator
from aotc.ir import Tensor, ops
from aotc.ir import symbolic as sym
from aotc.ir.dtypes import FLOAT32, INT64


def _occurrences(x: Tensor, grams: Tensor, step: int) -> Tensor:
    """How often each gram is in each row, with its items `step` apart."""
    starts = sym.maximum(x.shape[-1] - (grams.shape[1] - 1) * step, 0)
    shape = (*x.shape[:-1], 1, starts, grams.shape[1])
    windows = ops.view(x, shape, lambda *i: (*i[:-3], i[-2] + i[-1] * step))
    return windows.equals(grams[:, None]).astype(FLOAT32).min(-1).sum(-1)


@operator("TfIdfVectorizer")
def tf_idf(
    x: Tensor,
    *,
    max_gram_length: int,
    max_skip_count: int,
    min_gram_length: int,
    mode: str,
    ngram_counts: Sequence[int],
    ngram_indexes: Sequence[int],
    pool_int64s: Sequence[int],
    weights: Sequence[float] = (),
) -> Tensor:
    one_of("mode", mode, ("TF", "IDF", "TFIDF"))
    builder, rows, counts = x.builder, shape_of(x, 1, 2)[:-1], []
    for length, pool in enumerate(np.split(np.array(pool_int64s, INT64), ngram_counts[1:]), 1):
        grams = ops.constant(builder, pool.reshape(-1, length))
        counts.append(ops.full(builder, (*rows, grams.shape[0]), 0, FLOAT32))
        if min_gram_length <= length <= max_gram_length:
            for skip in range(max_skip_count + 1 if length > 1 else 1):
                counts[-1] += _occurrences(x.astype(INT64), grams, skip + 1)
    places = ops.constant(builder, ngram_indexes, INT64)
    zeros = ops.full(builder, (*rows, max(ngram_indexes) + 1), 0, FLOAT32)
    y = ops.scatter(zeros, ops.concat(counts, -1), lambda *i: (*i[:-1], places), "add")
    y = ops.minimum(y, 1) if mode == "IDF" else y
    return y * ops.constant(builder, weights, FLOAT32) if weights and mode != "TF" else y
