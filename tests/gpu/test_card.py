"""ONNX's operator cases on the target that AOTC_CARD names. `python -m models.card` runs them."""

import os
from functools import partial

import pytest

from aotc import backend
from tests.frontend import node_cases
from tests.frontend.test_compiled_cases import CASES

TARGET, IS_EMULATED = os.environ.get("AOTC_CARD"), bool(os.environ.get("AOTC_CARD_EMULATED"))


@pytest.mark.slow
@pytest.mark.skipif(not TARGET, reason="AOTC_CARD names no target")
@pytest.mark.parametrize("case", CASES if TARGET else [None])
def test_operator(case):
    node_cases.check(case, partial(backend.run_model, target=TARGET, emulate=IS_EMULATED))
