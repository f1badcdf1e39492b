"""peer MODEL INPUTS THREADS: what start_up.c prints, for onnxruntime. Importing it is not counted."""

import re
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime


def status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def main(model: str, inputs: str, threads: str) -> None:
    feeds, options = dict(np.load(inputs)), onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = int(threads), 3
    resident, start = status_bytes("VmRSS"), time.perf_counter()
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    opened = time.perf_counter()
    session.run(None, feeds)
    first = time.perf_counter()
    for _ in range(3):
        session.run(None, feeds)
    print(opened - start, first - start, status_bytes("VmHWM") - resident)


if __name__ == "__main__":
    main(*sys.argv[1:])
