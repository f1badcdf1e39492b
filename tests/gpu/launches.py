import pytest

from aotc.targets.gpu.profile import profile
from tests.cards import CARD
from tests.graphs import inputs_for


def launches(model, **sizes):
    """The profile of a compiled graph, on noise of the given sizes."""
    if model.model.target == CARD:
        pytest.skip("only the emulator counts launches")
    return profile(model.model, {f"x{n}": x for n, x in enumerate(inputs_for(model.graph, **sizes))})


def kinds(model, **sizes):
    return [launch.kind for launch in launches(model, **sizes)]


def share(multiply_adds, profiles):
    """Of the lanes of all vector instructions."""
    return multiply_adds / (32 * sum(launch.vector_instructions for launch in profiles))
