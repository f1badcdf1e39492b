"""What a model takes and gives: the part of it that the compiler, the bundle and the loader share."""

from collections.abc import Mapping
from dataclasses import dataclass, field

MAX_RANK = 8


@dataclass(frozen=True)
class TensorSpec:
    name: str
    dtype: int  # ONNX's number
    # A size, the model's name for an open axis, or None for an open axis without one. An output whose rank
    # depends on a branch has no shape.
    shape: tuple[int | str | None, ...] | None


@dataclass(frozen=True)
class Metadata:
    """The fields of onnxruntime's `ModelMetadata`."""

    producer_name: str = ""
    graph_name: str = ""
    graph_description: str = ""
    domain: str = ""
    description: str = ""
    version: int = 0
    custom_metadata_map: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Example:
    """How to make up a value for an input that the model accepts."""

    shape: tuple[int, ...]
    # Integers are drawn from `low` to `high` inclusive, which respects the tables that they index.
    low: int = 0
    high: int = 1


@dataclass(frozen=True)
class State:
    """An output of the model that stays in the context, as an input of its next run."""

    output: str
    input: str
    appended_axis: int | None  # where the model only adds to it


@dataclass(frozen=True)
class Signature:
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    examples: tuple[Example, ...]  # one for each input
    metadata: Metadata = field(default_factory=Metadata)
    states: tuple[State, ...] = ()  # these are in neither `inputs` nor `outputs`
