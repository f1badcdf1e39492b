import numpy as np
import pytest

import aotc
from aotc.bundle.library import runtime_sources
from aotc.bundle.packing import write_bundle
from aotc.signature import Example, Signature, TensorSpec
from aotc.targets.program import Step
from aotc.targets.toolchain import run_cached, write_files
from tests.runtime.c_programs import succeed
from tests.runtime.programs import INT64, host_program

# For each task: how often it was done, the size of the call that did it, and that call's scratch.
KERNEL = """
static void work(const void *closure, int64_t begin, int64_t end, void *scratch) {
    int64_t (*record)[3] = (void *)closure;
    for (int i = 0; i < 4096; i++) ((volatile char *)scratch)[i] = 1;
    for (int64_t i = begin; i < end; i++)
        __atomic_fetch_add(&record[i][0], 1, 0), record[i][1] = end - begin, record[i][2] = (int64_t)scratch;
}
static int kernel(aotc_pool *pool, const aotc_arg *a) {
    return pool->run(pool, work, a[0].buffer, a[1].size, a[2].size, a[3].size);
}
"""
HOST = """
    const int64_t *job = run->inputs[0].data;
    void *record;
    AOTC_TRY(aotc_output(run, 0, 2, (int64_t[]){job[0], 3}, &record));
    __builtin_memset(record, 0, job[0] * 24);
    aotc_arg args[] = {{record}, {.size = job[0]}, {.size = job[1]}, {.size = job[2]}};
    return aotc_call(run, 0, kernel, args);
"""


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    signature = Signature(
        (TensorSpec("job", INT64, (3,)),), (TensorSpec("record", INT64, (None, 3)),), (Example((3,)),)
    )
    program = host_program(HOST, preamble=KERNEL, steps=(Step("kernel", "test", (), 0, 0),))
    return write_bundle(tmp_path_factory.mktemp("pool") / "pool.aotc", "pool", signature, [program])


@pytest.mark.parametrize("threads", [1, 2, 3, 8])
def test_each_task_is_done_once_in_calls_of_a_grain_or_more(bundle, threads):
    model = aotc.load(bundle, threads=threads)
    for tasks in (0, 1, 2, 7, 8, 9, 63, 64, 65, 1000, 100_003):
        for grain in (1, 2, 8, 64, 5000):
            (record,) = model.run(None, {"job": [tasks, grain, 4096]})
            assert record.shape == (tasks, 3)
            done, call_size, scratch = record.T
            assert (done == 1).all()
            assert (call_size >= min(grain, tasks)).all()
            assert (scratch % 64 == 0).all()
            assert len(np.unique(scratch)) <= (1 if tasks <= grain else threads)


def test_workers_take_part(bundle):
    model = aotc.load(bundle, threads=2)
    records = (model.run(None, {"job": [300_000, 1, 4096]})[0] for _ in range(2000))
    assert any(len(np.unique(record[:, 2])) == 2 for record in records)


def test_scratch_that_cannot_be_had_is_an_error(bundle):
    model = aotc.load(bundle, threads=2)
    with pytest.raises(aotc.Error, match="out of memory"):
        model.run(None, {"job": [4, 1, 1 << 60]})
    assert (model.run(None, {"job": [4, 1, 4096]})[0][:, 0] == 1).all()


def test_an_impossible_output_shape_is_an_error(bundle):
    with pytest.raises(aotc.Error, match='output "record" would have shape -1x3'):
        aotc.load(bundle).run(None, {"job": [-1, 1, 4096]})


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"pod/app/cpu.max": "max 100000"}, 16),
        ({"pod/app/cpu.max": "250000 100000"}, 2),
        ({"pod/app/cpu.max": "800000 100000", "pod/cpu.max": "300000 100000"}, 3),
        ({"cpu.cfs_quota_us": "400000", "cpu.cfs_period_us": "100000"}, 4),
        ({"cpu.cfs_quota_us": "-1", "cpu.cfs_period_us": "100000"}, 16),
    ],
)
def test_a_containers_quota_limits_the_threads(tmp_path, files, cores):
    source = """#define _GNU_SOURCE
        #include "message.c"
        #include "system_posix.c"
        #include "system_linux.c"
        int main(int count, char **words) { printf("%ld", within_quota(16, words[1], "/pod/app")); }"""
    program = run_cached("quota", ["cc", "-Os", "main.c"], {**runtime_sources(), "main.c": source})
    write_files(tmp_path, files)
    assert int(succeed(program, tmp_path)) == cores
