"""A search on a real Dask cluster, on the loopback interface."""

import os
import signal

import pytest

import aotc
from aotc.tuning import search, tuner, workers
from tests.tuning.rigged import build, lines, rig

distributed = pytest.importorskip("distributed")


def cluster_of(count):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 60}
    return distributed.LocalCluster(n_workers=count, threads_per_worker=1, processes=True, **options)


def test_a_search_survives_a_worker_that_is_killed(tmp_path, monkeypatch):
    rig(monkeypatch, *["slower"] * 2, "fast", "crash")
    monkeypatch.setattr(search, "_BATCH", 1)
    monkeypatch.setattr(tuner, "_CONFIRMING_SHARE", 1e-5)
    with cluster_of(2) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        processes, killed = client.run(os.getpid), []

        def kill_a_busy_worker(stage, done, total):
            busy = [address for address, tasks in client.processing().items() if tasks]
            if "trials" in stage and " 0 trials" not in stage and busy and not killed:
                killed.append(processes[busy[0]])
                os.kill(killed[0], signal.SIGKILL)

        assert (
            build(tmp_path, tune=600, scheduler=cluster.scheduler_address, progress=kill_a_busy_worker)
            == "fast"
        )
    assert killed
    assert {line["schedule"]["copy"] for line in lines(tmp_path)} == {1, 2, 3, 4}


def test_a_cluster_without_workers_or_scheduler_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "_CONNECT_SECONDS", 1)
    with cluster_of(0) as cluster:
        address = cluster.scheduler_address
        with pytest.raises(aotc.Error, match="has no workers"):
            build(tmp_path, tune=1, scheduler=address)
    with pytest.raises(aotc.Error, match="cannot reach a Dask scheduler"):
        build(tmp_path, tune=1, scheduler=address)


@pytest.mark.slow
def test_a_lost_scheduler_is_an_error_and_loses_no_trial(tmp_path, monkeypatch):
    rig(monkeypatch, "fast", "middling", "slower", "slower")
    monkeypatch.setattr(search, "_BATCH", 1)
    monkeypatch.setattr(workers, "_CONNECT_SECONDS", 2)
    with cluster_of(1) as cluster:

        def close_the_cluster(stage, done, total):
            if "trials" in stage and " 0 trials" not in stage:
                cluster.close()

        with pytest.raises(aotc.Error, match="is gone"):
            build(tmp_path, tune=600, scheduler=cluster.scheduler_address, progress=close_the_cluster)
    assert lines(tmp_path)[0]["result"] == "measured"
