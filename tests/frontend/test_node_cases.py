"""ONNX's node test cases, through the NumPy evaluator."""

import pytest

from tests.frontend import node_cases


@pytest.mark.parametrize("case", node_cases.parameters())
def test_case(case):
    node_cases.check(case, node_cases.through_evaluator)


@pytest.mark.slow
@pytest.mark.parametrize("case", node_cases.parameters())
def test_case_folded(case):
    node_cases.check(case, lambda model, feeds: node_cases.through_evaluator(model, feeds, feeds))


def test_every_listed_case_exists():
    assert node_cases.CANNOT_PASS.keys() <= {case.name for case in node_cases.cases()}
