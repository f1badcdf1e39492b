import numpy as np
import pytest

from aotc.ir import ops
from aotc.targets.gpu import matmul
from aotc.targets.gpu.schedules import MatmulSchedule, MatvecSchedule
from aotc.targets.gpu.tiles import Tile
from tests.gpu.launches import kinds, launches, share
from tests.graphs import conv, weights

SCHEDULES = {
    "narrow": MatmulSchedule(Tile(16, 4, 2, 1), 8),
    "odd": MatmulSchedule(Tile(8, 8, 5, 2), 16, splits=3),
    "one thread": MatvecSchedule(2, 1),
    "team": MatvecSchedule(4, 32),
}


@pytest.fixture(params=SCHEDULES)
def forced(request, monkeypatch):
    monkeypatch.setattr(matmul, "choose_schedules", lambda gpu, p, usual: [(SCHEDULES[request.param], 1)])


def test_any_schedule_serves_any_size_and_layout(compiled, forced):
    def products(a, b, c):
        return [a @ b, a @ c.transpose(0, 2, 1)]

    model = compiled(products, ["n", "m", "k"], ["n", "k", "p"], ["n", "p", "k"])
    for n, m, k, p in [(1, 1, 1, 1), (2, 43, 150, 67), (2, 3, 0, 4)]:
        model.check(n=n, m=m, k=k, p=p)


@pytest.mark.parametrize(("left", "right", "tolerance"), [("f2", "f2", 1e-3), ("i1", "u1", 0)])
def test_any_schedule_serves_the_dot_instructions(compiled, forced, left, right, tolerance):
    def products(a, b):
        return [a @ weights(a, 202, 21, dtype=right), a @ b]

    compiled(products, (left, ["m", 202]), (right, [202, 12]), target="gfx1031").check(
        m=45, tolerance=tolerance
    )


def test_the_host_chooses_a_schedule_by_size(compiled):
    model = compiled(lambda x: ops.maximum(x @ weights(x, 2048, 512), 0), ["rows", 2048], rows=64)
    assert kinds(model, rows=1) == ["matvec"]
    assert kinds(model, rows=64) == ["matmul", "split_sum"]
    assert kinds(model, rows=800) == ["matmul"]
    for rows in (0, 1, 3, 63, 800):
        model.check(rows=rows)


def test_split_sums_do_not_depend_on_the_order_of_waves(compiled, monkeypatch):
    model = compiled(lambda x: x @ weights(x, 4096, 64), [49, 4096])
    x, results = np.random.default_rng(0).standard_normal((49, 4096), np.float32), set()
    for seed in "012":
        monkeypatch.setenv("AOTC_EMULATOR_SEED", seed)
        results.add(model.run(x)[0].tobytes())
    assert "split_sum" in model.kinds and len(results) == 1


def test_a_small_image_fills_the_card(compiled):
    def layer(x):
        return ops.moveaxis(conv(ops.moveaxis(x, -1, 1), 256, (3, 3), pad=1), 1, -1)

    profiles = launches(compiled(layer, [1, 14, 14, 256]))
    assert profiles[0].waves >= 160 and profiles[0].lds_conflict_cycles == 0
    assert share(14 * 14 * 256 * 9 * 256, profiles) > 0.75


@pytest.mark.parametrize(
    ("left", "right", "least"), [("f2", "f2", 1.5), ("i1", "i1", 2.8), ("u1", "i1", 2.4)]
)
def test_a_dot_instruction_does_several_products(compiled, left, right, least):
    model = compiled(lambda x: x @ weights(x, 1024, 512, dtype=right), (left, [256, 1024]))
    assert share(256 * 1024 * 512, launches(model)) > least


def test_a_vector_reads_the_matrix_once(compiled):
    [launch] = launches(compiled(lambda x: x @ weights(x, 576, 1536), [1, 576]))
    assert launch.sector_bytes < 1.1 * 4 * 576 * 1536 and launch.waves >= 160


@pytest.mark.slow
def test_a_large_product_does_little_else(compiled):
    [launch] = launches(compiled(lambda a, b: a @ b, [2048, 2048], [2048, 2048]))
    assert share(2048**3, [launch]) >= 0.88 and launch.bytes_loaded <= 0.15 * 2048**3
    assert launch.lds_conflict_cycles == 0
