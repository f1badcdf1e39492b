"""Runs bundles in a process of their own, so that a crash is a fault like any other, and can be shrunk."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import cache

import aotc


def run_apart(bundle, samples, emulate):
    try:
        return _worker().submit(_run, bundle, samples, emulate).result()
    except BrokenProcessPool:
        _worker.cache_clear()
        raise RuntimeError("the bundle crashes") from None


@cache
def _worker():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _run(bundle, samples, emulate):
    model = aotc.load(bundle, threads=2, emulate=emulate)
    return [model.run(None, feeds) for feeds in samples]
