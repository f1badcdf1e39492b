import pytest

from tests import graphs
from tests.cards import GPU
from tests.gpu.spills import spilling


@pytest.fixture(autouse=True)
def shuffled_waves(request, monkeypatch):
    """Each test has an order of its own."""
    monkeypatch.setenv("AOTC_EMULATOR_SEED", str(sum(request.node.name.encode())))


@pytest.fixture
def compiled(tmp_path):
    """Compiles a function of tensors, and holds that no kernel spills its registers."""

    def compile_function(function, *specs, target=GPU, **hints):
        model = graphs.Compiled(graphs.trace(function, *specs, **hints), target, tmp_path)
        assert not spilling(model.program)
        return model

    return compile_function
