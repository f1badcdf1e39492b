"""ONNX's node test cases, through `aotc.backend` and compiled bundles."""

import random
from functools import partial

import pytest

from aotc import backend
from tests.cards import GPU, is_emulated
from tests.frontend import node_cases

ON_CPU = partial(backend.run_model, threads=2)
ON_GPU = partial(backend.run_model, target=GPU, emulate=is_emulated(GPU))
CASES = node_cases.parameters(
    {"test_geglu_tanh_expanded": "1 + tanh cancels, so tanh would have to be right to one ulp, not three"}
)


def sample(seed, count):
    return random.Random(seed).sample([case for case in CASES if not case.marks], count)


@pytest.mark.parametrize("case", sample(0, 24))
def test_sample_on_cpu(case):
    node_cases.check(case, ON_CPU)


@pytest.mark.parametrize("case", sample(1, 12))
def test_sample_on_gpu(case):
    node_cases.check(case, ON_GPU)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_every_case_on_cpu(case):
    node_cases.check(case, ON_CPU)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_every_case_on_gpu(case):
    node_cases.check(case, ON_GPU)
