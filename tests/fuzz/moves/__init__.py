"""The ways to extend a graph. A move takes the draft and a value, and gives a new value."""

from collections import defaultdict

MOVES = defaultdict(list)


def move(family, weight=1):
    def register(function):
        MOVES[family] += [function] * weight
        return function

    return register


def some_move(d, x, families):
    """`families` lists each as often as it should be drawn. Gives `x` itself if nothing applies."""
    for _ in range(12):
        if y := d.attempt(d.pick(*MOVES[d.pick(*families)]), x):
            return y
    return x
