"""Builds the picture networks in PyTorch, and exports them with an open batch and image size."""

from pathlib import Path

import diffusers
import torch
from torch import nn

from models.inputs import Feeds

_FEATURES, _GROWTH, _BLOCKS = 64, 32, 23  # as in ESRGAN


def _conv(inputs: int, outputs: int) -> nn.Module:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


class Dense(nn.Module):
    """Each convolution reads the results of all before it."""

    def __init__(self) -> None:
        super().__init__()
        self.growing = nn.ModuleList(_conv(_FEATURES + n * _GROWTH, _GROWTH) for n in range(4))
        self.last = _conv(_FEATURES + 4 * _GROWTH, _FEATURES)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        features = [x]
        for conv in self.growing:
            features.append(nn.functional.leaky_relu(conv(torch.cat(features, 1)), 0.2))
        return self.last(torch.cat(features, 1))


class Residual(nn.Sequential):
    def __init__(self, scale: float, *layers: nn.Module) -> None:
        super().__init__(*layers)
        self.scale = scale

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return super().forward(x) * self.scale + x


def upscaler() -> nn.Module:
    """Residual-in-residual dense blocks, and then four times the size."""
    blocks = [Residual(0.2, *(Residual(0.2, Dense()) for _ in range(3))) for _ in range(_BLOCKS)]
    layers = [_conv(3, _FEATURES), Residual(1, *blocks, _conv(_FEATURES, _FEATURES))]
    for _ in range(2):
        layers += [nn.Upsample(scale_factor=2), _conv(_FEATURES, _FEATURES), nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers, _conv(_FEATURES, _FEATURES), nn.LeakyReLU(0.2), _conv(_FEATURES, 3))


def unet() -> nn.Module:
    """The class's defaults are Stable Diffusion 1.5's, but for the width of the text."""
    return diffusers.UNet2DConditionModel(cross_attention_dim=768).half()


def vae_decoder() -> nn.Module:
    vae = diffusers.AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
        block_out_channels=(128, 256, 512, 512),
        layers_per_block=2,
    )
    return nn.Sequential(vae.post_quant_conv, vae.decoder).half()


def export(network: str, path: Path, example: Feeds) -> None:
    torch.manual_seed(0)
    module = {"upscaler": upscaler, "unet": unet, "vae_decoder": vae_decoder}[network]()
    image = {0: "batch", 2: "height", 3: "width"}
    with torch.no_grad():
        torch.onnx.export(
            module.eval(),
            tuple(torch.from_numpy(x) for x in example.values()),
            path,
            input_names=list(example),
            output_names=["output"],
            dynamic_axes={name: image if x.ndim == 4 else {0: "batch"} for name, x in example.items()},
            opset_version=17,
            dynamo=False,
        )
