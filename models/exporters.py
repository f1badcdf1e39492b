"""Loads transformers models and exports them to ONNX. It needs torch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
import transformers

from aotc.errors import Error
from models.inputs import Feeds, Size, image


def pretrained(architecture: str, repo: str) -> torch.nn.Module:
    return getattr(transformers, architecture).from_pretrained(repo, dtype=torch.float32)


def random_classifier(architecture: str, config: Mapping[str, Any]) -> torch.nn.Module:
    torch.manual_seed(0)
    model_class = getattr(transformers, architecture)
    model = model_class(model_class.config_class(num_labels=1000, **config)).eval()
    calibrate(model, torch.from_numpy(image(Size(batch=16, length=224), seed=1)["pixel_values"]))
    return model


def calibrate(model: torch.nn.Module, images: torch.Tensor) -> None:
    """Draws new weights, and fits the batch norms to the images: the signal neither dies nor explodes."""
    with torch.no_grad():
        for layer in model.modules():
            if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
                layer.reset_parameters()
            elif isinstance(layer, torch.nn.BatchNorm2d):
                layer.weight.uniform_(0.5, 1.0)
                layer.bias.normal_(0.5, 0.2)
                layer.reset_running_stats()
                layer.train().momentum = None
        model(images)


class Forward(torch.nn.Module):
    """Takes the named inputs in order, and gives the first output alone."""

    def __init__(self, model: torch.nn.Module, names: Sequence[str]) -> None:
        super().__init__()
        self.model, self.names = model, names
        model.config.use_cache = False

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return (self.model(**dict(zip(self.names, inputs, strict=True)))[0],)


class DecodeStep(torch.nn.Module):
    """Takes and gives the cache as plain tensors: each layer's keys, then its values."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        ids, mask, positions, *past = inputs
        cache = transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))
        logits = self.model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache).logits
        return logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))


class SpeechDecodeStep(torch.nn.Module):
    """For each layer the cache has the keys and values of the text so far, and then those of the sound."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.decoder, self.project = model.model.decoder, model.proj_out

    def forward(self, ids: torch.Tensor, *past: torch.Tensor) -> tuple[torch.Tensor, ...]:
        text, sound = (
            transformers.DynamicCache(zip(past[i::4], past[i + 1 :: 4], strict=True)) for i in (0, 2)
        )
        unused = past[2].transpose(1, 2).flatten(2)  # the encoder's output, which the cache stands for
        cache = transformers.EncoderDecoderCache(text, sound)
        hidden = self.decoder(ids, encoder_hidden_states=unused, past_key_values=cache, use_cache=True)[0]
        return self.project(hidden), *(x for layer in text.layers for x in (layer.keys, layer.values))


def export_forward(
    model: torch.nn.Module, path: Path, example: Feeds, open_axes: Sequence[str], dynamo: bool
) -> None:
    module, axes = Forward(model, list(example)), dict(enumerate(open_axes))
    if dynamo:
        shapes = ((axes,) * len(example),)
        _export(module, path, _doubled(example), ["output"], dynamo=True, dynamic_shapes=shapes)
    else:
        dynamic_axes = dict.fromkeys(example, axes)
        _export(module, path, example, ["output"], dynamo=False, opset_version=17, dynamic_axes=dynamic_axes)
    _check(module, path, example)


def export_decode_step(model: torch.nn.Module, path: Path, example: Feeds) -> None:
    module, cache = DecodeStep(model), list(example)[3:]
    past = torch.export.Dim("past", max=4096)
    shapes = (None, {1: past + 1}, None, *[{2: past}] * len(cache))
    outputs = ["logits", *(name.replace("past_key_values", "present") for name in cache)]
    _export(module, path, example, outputs, dynamo=True, dynamic_shapes=(shapes,))
    _check(module, path, example)


def export_speech_decode_step(model: torch.nn.Module, path: Path, example: Feeds) -> None:
    module, cache = SpeechDecodeStep(model), list(example)[1:]
    batch, past = (
        torch.export.Dim("batch"),
        torch.export.Dim("past", max=model.config.max_target_positions - 1),
    )
    shapes = tuple({0: batch, 2: past} if ".decoder." in name else {0: batch} for name in cache)
    outputs = [
        "logits",
        *(name.replace("past_key_values", "present") for name in cache if ".decoder." in name),
    ]
    _export(module, path, _doubled(example), outputs, dynamo=True, dynamic_shapes=({0: batch}, shapes))
    _check(module, path, example)


def _doubled(example: Feeds) -> Feeds:
    """torch.export fixes sizes of 1."""
    return {name: np.concatenate([x, x]) for name, x in example.items()}


def _tensors(feeds: Feeds) -> tuple[torch.Tensor, ...]:
    return tuple(torch.from_numpy(x) for x in feeds.values())


def _export(module: torch.nn.Module, path: Path, example: Feeds, outputs: list[str], **options: Any) -> None:
    names = {"input_names": list(example), "output_names": outputs}
    with torch.no_grad():
        torch.onnx.export(
            module.eval(), _tensors(example), path, external_data=False, verbose=False, **names, **options
        )


def _check(module: torch.nn.Module, path: Path, example: Feeds) -> None:
    with torch.no_grad():
        expected = module(*_tensors(example))[0].numpy()
    actual = onnxruntime.InferenceSession(path).run(None, example)[0]
    if not np.allclose(actual, expected, rtol=0, atol=2e-3 * np.abs(expected).max()):
        raise Error(f"the export of {path.stem} does not compute what PyTorch does")
