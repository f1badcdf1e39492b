"""Describes one target's program: its fused kernels, and where and when their tensors live."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from aotc.bundle.dtypes import TYPES
from aotc.signature import Signature, TensorSpec

Record = dict[str, Any]


def describe_signature(signature: Signature) -> Record:
    return {
        "inputs": [
            describe_tensor(spec) | {"typical_shape": example.shape}
            for spec, example in zip(signature.inputs, signature.examples, strict=True)
        ],
        "outputs": list(map(describe_tensor, signature.outputs)),
        "states": [vars(state) for state in signature.states],
        "open_dimensions": open_dimensions(signature.inputs),
    }


def describe_tensor(spec: TensorSpec) -> Record:
    return {
        "name": spec.name,
        "dtype": TYPES[spec.dtype].name if spec.dtype in TYPES else "other",
        "shape": spec.shape,
    }


def open_dimensions(inputs: Sequence[TensorSpec]) -> list[str]:
    """By name, or else by place."""
    axes = ((spec.name, axis, size) for spec in inputs for axis, size in enumerate(spec.shape or ()))
    return list(
        dict.fromkeys(size or f"{name}[{axis}]" for name, axis, size in axes if not isinstance(size, int))
    )


def describe_program(steps: Sequence[Mapping[str, Any]]) -> Record:
    """From steps as a manifest has them. All sizes are those of the typical inputs."""
    kernels = [
        _kernel(list(launches)) for _, launches in itertools.groupby(steps, lambda step: step["group"])
    ]
    last_reader = {source: number for number, kernel in enumerate(kernels) for source in kernel["reads"]}
    slot_bytes: dict[int, int] = {}
    for slot, size in sorted(
        buffer for kernel in kernels for buffer in kernel["buffers"] if buffer[0] is not None
    ):
        slot_bytes[slot] = size  # the largest comes last
    offsets = dict(zip(slot_bytes, itertools.accumulate(slot_bytes.values(), initial=0), strict=False))
    changes = [0] * (len(kernels) + 1)
    for number, kernel in enumerate(kernels):
        kernel["buffers"] = [
            {
                "offset": offsets[slot],
                "bytes": size,
                "last": number if is_workspace else last_reader.get(number, number),
            }
            for is_workspace, (slot, size) in enumerate(kernel["buffers"])
            if slot is not None
        ]
        for buffer in kernel["buffers"]:
            changes[number] += buffer["bytes"]
            changes[buffer["last"] + 1] -= buffer["bytes"]
    return {
        "flops": sum(kernel["flops"] for kernel in kernels),
        "arena_bytes": sum(slot_bytes.values()),
        "peak_live_bytes": max(itertools.accumulate(changes)),
        "kinds": dict(Counter(kernel["kind"] for kernel in kernels).most_common()),
        "distinct_kernels": len({step["kernel"] for step in steps}),
        "kernels": kernels,
    }


def _kernel(launches: Sequence[Mapping[str, Any]]) -> Record:
    shared = {
        key: launches[0][key]
        for key in ("kind", "nodes", "reads", "inputs", "output", "flops", "bytes_moved")
    }
    return shared | {
        "symbols": list(dict.fromkeys(launch["kernel"] for launch in launches)),
        "weight_bytes": launches[0].get("weight_bytes"),  # unknown until they are packed
        "buffers": list(dict.fromkeys(tuple(buffer) for launch in launches for buffer in launch["buffers"])),
    }
