"""Times torch.compile's aotc backend beside Inductor and eager PyTorch: python -m models.against_torch

It needs the export group. The weights are seeded and random, and the batch is 1.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch._inductor.config
import transformers

from aotc.bundle.distance import relative_error
from aotc.compare.timing import side_by_side
from models import exporters, inputs

Record = dict[str, Any]

BACKENDS = ("inductor", "aotc")
_B0 = {"width_coefficient": 1.0, "depth_coefficient": 1.0, "image_size": 224, "hidden_dim": 1280}
_MINILM = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
CNNS: dict[str, tuple[str, Record]] = {
    "resnet50": ("ResNetForImageClassification", {}),
    "mobilenet_v2": ("MobileNetV2ForImageClassification", {}),
    "efficientnet_b0": ("EfficientNetForImageClassification", _B0),
    "regnet_y_4gf": ("RegNetForImageClassification", {}),
    "convnext_tiny": ("ConvNextForImageClassification", {"layer_scale_init_value": 0.5}),
}
TRANSFORMERS: dict[str, tuple[str, Record]] = {
    "bert_base": ("BertModel", {}),
    "minilm_l6": ("BertModel", _MINILM),
    "distilgpt2": ("GPT2LMHeadModel", {"n_layer": 6}),
    "vit_base": ("ViTForImageClassification", {"num_labels": 1000}),
    "whisper_tiny_encoder": ("WhisperModel", {}),
}


def save_model(name: str, folder: Path) -> None:
    torch.manual_seed(0)
    feeds: Mapping[str, Any] = inputs.image(inputs.Size(1, 224))
    if name in CNNS:
        model = exporters.random_classifier(*CNNS[name])
    else:
        architecture, settings = TRANSFORMERS[name]
        model_class = getattr(transformers, architecture)
        model = model_class(model_class.config_class(**settings))
        if model.main_input_name == "input_features":
            model, feeds = model.encoder, {"input_features": inputs.noise(1, 80, 3000)}
        elif model.main_input_name == "input_ids":
            feeds = {"input_ids": torch.randint(1000, (1, 128)), "attention_mask": torch.ones(1, 128).long()}
    args = tuple(map(torch.as_tensor, feeds.values()))
    torch.save((exporters.Forward(model, list(feeds)).eval(), args), folder / f"{name}.pt")


def compile_seconds(name: str, backend: str, folder: Path, threads: int) -> Record:
    """Of the first call, in a process that has compiled nothing yet."""
    run = _runner(name, backend, folder, threads)
    start, used = time.perf_counter(), sum(os.times()[:4])
    run()
    return {"wall": time.perf_counter() - start, "processor": sum(os.times()[:4]) - used}


def latencies(name: str, folder: Path, threads: int, seconds: float) -> Record:
    runners = {backend: _runner(name, backend, folder, threads) for backend in ("eager", *BACKENDS)}
    outputs = {backend: run()[0].numpy() for backend, run in runners.items()}
    errors = {backend: relative_error(outputs[backend], outputs["eager"]) for backend in BACKENDS}
    return {"seconds": dict(side_by_side(runners, seconds)), "errors": errors}


def _runner(name: str, backend: str, folder: Path, threads: int) -> Callable[[], Any]:
    """Inductor runs at its best: frozen, which packs its weights and picks their layouts."""
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    torch._inductor.config.freezing = True
    model, args = torch.load(folder / f"{name}.pt", weights_only=False)
    return partial(model if backend == "eager" else torch.compile(model, backend=backend), *args)


def warm_up(backend: str) -> None:
    """What each compiler does once on a machine is no part of a model's time."""
    with torch.no_grad():
        torch.compile(torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Softmax(1)), backend=backend)(
            torch.ones(2, 8)
        )


def use_caches_in(folder: Path) -> None:
    os.environ.update(TORCHINDUCTOR_CACHE_DIR=str(folder / "inductor"), AOTC_CACHE_DIR=str(folder / "aotc"))


def in_new_process(function: Callable[..., Any], *args: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def table(results: Mapping[str, Record]) -> str:
    lines = [
        "| Model | Eager ms | Inductor ms | aotc ms | Over Inductor "
        "| Inductor compiles, s | aotc compiles, s | Error |",
        "|---" * 8 + "|",
    ]
    ratios = []
    for name, result in results.items():
        seconds = result["seconds"]
        ratios.append(seconds["inductor"] / seconds["aotc"])
        cells = [
            name,
            *(f"{seconds[backend] * 1e3:.1f}" for backend in ("eager", *BACKENDS)),
            f"{ratios[-1]:.2f}x",
            *(f"{result['compile'][backend]['processor']:.0f}" for backend in BACKENDS),
            f"{result['errors']['aotc']:.0e}",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join([*lines, f"| Geometric mean | | | | {statistics.geometric_mean(ratios):.2f}x | | | |"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"Default: {', '.join([*CNNS, *TRANSFORMERS])}")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=6, help="of timing, for each model")
    parser.add_argument("--json", action="store_true")
    options, results = parser.parse_args(), {}
    if wrong := set(options.names) - {*CNNS, *TRANSFORMERS}:
        parser.error(f"there is no model {wrong.pop()}")
    with tempfile.TemporaryDirectory() as scratch:
        use_caches_in(folder := Path(scratch))
        for backend in BACKENDS:
            in_new_process(warm_up, backend)
        for name in options.names or [*CNNS, *TRANSFORMERS]:
            save_model(name, folder)
            compiling = {
                b: in_new_process(compile_seconds, name, b, folder, options.threads) for b in BACKENDS
            }
            results[name] = in_new_process(latencies, name, folder, options.threads, options.seconds)
            results[name]["compile"] = compiling
    print(json.dumps(results, indent=2) if options.json else table(results))


if __name__ == "__main__":
    main()
