"""The networks that make and enlarge pictures, with seeded random weights."""

import importlib.util
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from aotc.errors import Error
from models.inputs import Feeds, Size, image, noise

LATENT_SCALE = 8  # pixels along each side of a latent


@dataclass(frozen=True)
class PictureExport:
    network: Literal["upscaler", "unet", "vae_decoder"]

    def write(self, path: Path, example: Feeds) -> None:
        if missing := [name for name in ("torch", "diffusers") if not importlib.util.find_spec(name)]:
            raise Error(
                f"{path.stem} is exported from PyTorch, but these are not installed: {', '.join(missing)}\n"
                f"  Export it once with: uv run --group export python -m models fetch {path.stem}"
            )
        from models import picture_networks  # imports torch

        picture_networks.export(self.network, path, example)


def picture(size: Size) -> Feeds:
    return {"image": (image(size)["pixel_values"] + 2.1) / 4.7}


def latents(size: Size) -> Feeds:
    side = size.length // LATENT_SCALE
    return {"sample": noise(size.batch, 4, side, side).astype(np.float16)}


def denoising_step(size: Size) -> Feeds:
    return latents(size) | {
        "timestep": np.full(size.batch, 500, np.float16),
        "encoder_hidden_states": noise(size.batch, 77, 768, seed=1).astype(np.float16),
    }
