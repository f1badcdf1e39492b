"""Where jobs go: to this machine, or to a Dask cluster whose workers own the devices."""

import importlib
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from aotc.errors import Error
from aotc.tuning.jobs import Outcome

_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Workers:
    executor: Executor
    width: Callable[[], int]  # how many jobs to keep in flight


@contextmanager
def open_workers(scheduler: str | None) -> Iterator[Workers]:
    if scheduler is None:
        # One job at a time, and nothing else meanwhile: whatever ran beside it would be in its times.
        with ThreadPoolExecutor(1) as executor:
            yield Workers(executor, lambda: 1)
        return
    try:
        dask, distributed = map(importlib.import_module, ("dask", "distributed"))
    except ImportError:
        raise Error('--scheduler needs Dask\n  Install it with pip install "aotc[dask]".') from None
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as problem:
        raise Error(f"cannot reach a Dask scheduler at {scheduler}: {problem}") from None
    # A job holds its weights, of which Dask would warn.
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError:
            remedy = f"Start one beside each device: dask worker {scheduler} --nthreads 1"
            raise Error(f"the scheduler at {scheduler} has no workers\n  {remedy}") from None
        remote = client.get_executor(pure=False)
        try:
            yield Workers(remote, lambda: len(client.nthreads()) + 1)
        except Exception as problem:
            if client.status == "running":
                raise
            remedy = "The trials so far are on record, and the same command goes on from them."
            raise Error(f"the Dask scheduler at {scheduler} is gone\n  {remedy}") from problem
        finally:
            if client.status == "running":
                remote.shutdown(wait=False)


def outcome_of(future: Future[Outcome]) -> Outcome | None:
    """None for a job that was lost with its workers, which says nothing of its schedules."""
    try:
        return future.result()
    except Exception as problem:
        if not isinstance(problem, CancelledError) and type(problem).__name__ != "KilledWorker":
            raise
        return None
