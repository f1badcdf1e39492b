"""A worker's side: compiles a job for the device that it owns, and has a new process run it."""

import importlib.metadata
import os
import pickle
import platform
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from aotc.bundle.packing import write_bundle
from aotc.cache import cache_dir, digest
from aotc.errors import Error
from aotc.signature import Signature
from aotc.targets import catalog, toolchain
from aotc.targets.backend import Backend, Sources, linked
from aotc.targets.cards import installed_cards
from aotc.targets.gpu.emulator import stand_in_library
from aotc.tuning.jobs import Method, NoDevice, Outcome, Request
from aotc.tuning.naming import target_name
from aotc.tuning.records import EMULATOR

_CARD_MASKS = ("HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")


def release() -> str:
    return f"aotc {importlib.metadata.version('aotc')} with zig {toolchain.version()}"


@dataclass(frozen=True)
class Job:
    backend: Backend
    signature: Signature
    variants: Sequence[Sources]  # each becomes a bundle
    method: Method
    release: str

    def __reduce__(self) -> tuple[Any, ...]:
        """Weights are packed when they are needed, by functions that cannot leave this process."""
        variants = [
            replace(each, program=replace(each.program, weights=_made(each.program.weights)))
            for each in self.variants
        ]
        return Job, (self.backend, self.signature, variants, self.method, self.release)


def _made(weights: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(partial(np.asarray, make()) for make in weights)


def measure(job: Job) -> Outcome:
    """Raises only `NoDevice`: any other failure is the job's own, and is in the outcome."""
    backend, emulate = _own_backend(job), job.method.device.emulate
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # its idle threads would spin
    if emulate:
        stand_in_library()
        environment["AOTC_EMULATOR_DEVICES"] = backend.target.name
    cache_dir().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="aotc-") as scratch, _turn(backend.target, emulate, scratch):
        folders = [Path(scratch, str(number)) for number in range(len(job.variants))]
        try:
            _build(job, backend, folders)
        except Error as problem:
            return Outcome("", str(problem))
        letter = Path(scratch, "request")
        letter.write_bytes(pickle.dumps(Request(folders, job.method)))
        command = [sys.executable, "-P", "-m", "aotc.tuning.probe", str(letter)]
        try:
            done = subprocess.run(command, env=environment, capture_output=True, timeout=job.method.limit)
        except subprocess.TimeoutExpired:
            return Outcome("", f"it did not finish in {job.method.limit:.0f} s")
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip().splitlines()[-1:]
            return Outcome("", ": ".join([f"it crashed with status {done.returncode}", *said]))
        answer: Outcome | NoDevice = pickle.loads(letter.read_bytes())
    if isinstance(answer, NoDevice):
        raise answer
    return replace(answer, device=EMULATOR if emulate else _device_name(backend.target, answer.device))


def _own_backend(job: Job) -> Backend:
    """For this machine's system, which need not be the one that the model is built for."""
    if job.release != release():
        raise NoDevice(f"a worker has {release()}, but this is {job.release}\n  Install the same on both.")
    [target] = catalog.resolve(job.backend.target.name)
    if (own := target_name(target)) != target_name(job.backend.target):
        raise NoDevice(
            f"a worker's processor ({own}) is not this machine's\n  Name a target such as x86-64-v3."
        )
    backend: Any = job.backend
    return replace(backend, target=target)  # type: ignore[no-any-return]


def _turn(target: catalog.Target, emulate: bool, scratch: str) -> FileLock:
    """Jobs that share a device take turns. The emulator's estimates need no quiet."""
    cards = [os.environ.get(name, "") for name in _CARD_MASKS] if isinstance(target, catalog.Gpu) else []
    folder = Path(scratch) if emulate else cache_dir()
    return FileLock(folder / f"device-{digest([platform.node(), *cards])[:16]}.lock")


def _build(job: Job, backend: Backend, folders: Sequence[Path]) -> None:
    def write(sources: Sources, folder: Path) -> None:
        program = replace(
            linked(sources, [objects[k] for k in sources.kernels], backend), target=backend.target
        )
        write_bundle(folder, "trial", job.signature, [program], external_weights=True)

    kernels = dict.fromkeys(kernel for sources in job.variants for kernel in sources.kernels)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = dict(zip(kernels, pool.map(backend.compile, kernels), strict=True))
        list(pool.map(write, job.variants, folders))


def _device_name(target: catalog.Target, detail: str) -> str:
    """`detail` is a processor's threads, or a card's number."""
    if isinstance(target, catalog.Cpu):
        return f"{target_name(catalog.resolve('cpu')[0]).removeprefix('cpu ')}, {detail}"
    units = {card.compute_units for card in installed_cards() if card.target == target.name}
    return f"{target.name}, {units.pop()} compute units" if len(units) == 1 else target.name
