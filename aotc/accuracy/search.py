"""Chooses the set of nodes that saves the most work within an error."""

import bisect
import math
from collections.abc import Callable, Collection, Mapping

# The worst error on the samples with these nodes at half precision. It may stop early above the limit.
Measure = Callable[[Collection[str], float], float]


def choose(work: Mapping[str, int], alone: Mapping[str, float], measure: Measure, aim: float) -> list[str]:
    """`alone` has the error that each node causes by itself.

    Independent errors add as squares, which makes this a knapsack. That only orders the nodes: every set
    that is kept has been measured.
    """
    order = sorted(
        (node for node in work if alone[node] <= aim), key=lambda n: alone[n] ** 2 / max(work[n], 1)
    )
    errors = {0: 0.0}

    def exceeds(count: int) -> bool:
        errors[count] = measure(order[:count], aim)
        return errors[count] > aim

    if order and exceeds(len(order)):
        bisect.bisect(range(len(order)), False, lo=1, key=exceeds)
    count = max(count for count, error in errors.items() if error <= aim)
    chosen, error = order[:count], errors[count]
    for node in order[count + 1 :]:
        if math.hypot(error, alone[node]) <= aim and (wider := measure([*chosen, node], aim)) <= aim:
            chosen, error = [*chosen, node], wider
    return chosen
