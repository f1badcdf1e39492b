import pytest

from tests import graphs


@pytest.fixture(params=graphs.TARGETS)
def target(request):
    return request.param


@pytest.fixture
def compiled(target, tmp_path):
    """Compiles a function of tensors, for each target in turn."""
    return lambda function, *specs, **hints: graphs.Compiled(
        graphs.trace(function, *specs, **hints), target, tmp_path
    )
