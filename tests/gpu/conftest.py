import pytest

from aotc.targets.gpu import amd
from tests import graphs


@pytest.fixture(autouse=True)
def shuffled_waves(request, monkeypatch):
    """Each test has an order of its own."""
    monkeypatch.setenv("AOTC_EMULATOR_SEED", str(sum(request.node.name.encode())))


@pytest.fixture
def compiled(tmp_path):
    """Compiles a function of tensors for gfx1031, and holds that no kernel uses scratch memory."""

    def compile_function(function, *specs, **hints):
        model = graphs.Compiled(graphs.trace(function, *specs, **hints), "gfx1031", tmp_path)
        resources = amd.resources(model.program.code_object.read_bytes())
        assert resources.keys() == set(model.program.gpu_kernels)
        assert not any(kernel.scratch_bytes for kernel in resources.values())
        return model

    return compile_function
