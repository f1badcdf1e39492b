"""A detector of YOLOv8n's plan and size, with seeded weights, that ends in NonMaxSuppression."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from models.exporters import calibrate
from models.inputs import Feeds

CLASSES, BINS = 80, 16
STRIDES = (8, 16, 32)
MOST_PER_CLASS, IOU_THRESHOLD, SCORE_THRESHOLD = 100, 0.45, 0.25
_CANDIDATES = 300  # how many scores of the example are to pass the threshold, as on a busy photograph


def conv(inputs: int, outputs: int, window: int = 1, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, window, stride, window // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.SiLU())


class Stage(nn.Module):
    """Half of the channels go through bottlenecks, and every step's result is kept."""

    def __init__(self, inputs: int, outputs: int, depth: int = 1, residual: bool = False) -> None:
        super().__init__()
        half, self.residual = outputs // 2, residual
        self.first, self.last = conv(inputs, outputs), conv((2 + depth) * half, outputs)
        self.steps = nn.ModuleList(
            nn.Sequential(conv(half, half, 3), conv(half, half, 3)) for _ in range(depth)
        )

    def forward(self, x: Tensor) -> Tensor:
        y = self.first(x)
        parts = list(y.split(self.first[0].out_channels // 2, 1))
        for step in self.steps:
            parts.append(parts[-1] + step(parts[-1]) if self.residual else step(parts[-1]))
        return self.last(torch.cat(parts, 1))


class Pyramid(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.last = conv(width, width // 2), conv(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.first(x)]
        for _ in range(3):
            parts.append(nn.functional.max_pool2d(parts[-1], 5, 1, 2))
        return self.last(torch.cat(parts, 1))


def head(inputs: int, width: int, outputs: int) -> nn.Module:
    return nn.Sequential(conv(inputs, width, 3), conv(width, width, 3), nn.Conv2d(width, outputs, 1))


class Network(nn.Module):
    """Gives every anchor's box, as corners, and its logit for each class."""

    def __init__(self) -> None:
        super().__init__()
        stem = conv(3, 16, 3, 2), conv(16, 32, 3, 2), Stage(32, 32, 1, True)
        self.fine = nn.Sequential(*stem, conv(32, 64, 3, 2), Stage(64, 64, 2, True))
        self.middle = nn.Sequential(conv(64, 128, 3, 2), Stage(128, 128, 2, True))
        self.coarse = nn.Sequential(conv(128, 256, 3, 2), Stage(256, 256, 1, True), Pyramid(256))
        self.up = nn.ModuleList([Stage(384, 128), Stage(192, 64)])
        self.shrink = nn.ModuleList([conv(64, 64, 3, 2), conv(128, 128, 3, 2)])
        self.down = nn.ModuleList([Stage(192, 128), Stage(384, 256)])
        self.sides = nn.ModuleList(head(width, 64, 4 * BINS) for width in (64, 128, 256))
        self.classes = nn.ModuleList(head(width, CLASSES, CLASSES) for width in (64, 128, 256))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        fine = self.fine(images)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        middle = self.up[0](torch.cat([nn.functional.interpolate(coarse, scale_factor=2), middle], 1))
        fine = self.up[1](torch.cat([nn.functional.interpolate(middle, scale_factor=2), fine], 1))
        middle = self.down[0](torch.cat([self.shrink[0](fine), middle], 1))
        coarse = self.down[1](torch.cat([self.shrink[1](middle), coarse], 1))
        levels = fine, middle, coarse
        boxes = [
            _boxes(sides(x), stride) for sides, x, stride in zip(self.sides, levels, STRIDES, strict=True)
        ]
        logits = [classes(x).flatten(2) for classes, x in zip(self.classes, levels, strict=True)]
        return torch.cat(boxes, 1), torch.cat(logits, 2)


def _boxes(x: Tensor, stride: int) -> Tensor:
    """Each side's distance from the anchor is the mean of a distribution."""
    batch, _, height, width = x.shape
    chances = x.view(batch, 4, BINS, -1).softmax(2)
    before, after = (chances * torch.arange(BINS)[:, None]).sum(2).transpose(1, 2).split(2, 2)
    grid = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
    anchors = torch.stack(grid, 2).view(-1, 2) + 0.5
    return torch.cat([anchors - before, anchors + after], 2) * stride


class Suppression(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, boxes: Tensor, scores: Tensor) -> Tensor:
        return torch.zeros((1, 3), dtype=torch.int64)  # only traced, never compared

    @staticmethod
    def symbolic(graph: Any, boxes: Any, scores: Any) -> Any:
        limits = (MOST_PER_CLASS, IOU_THRESHOLD, SCORE_THRESHOLD)
        constants = [graph.op("Constant", value_t=torch.tensor([limit])) for limit in limits]
        return graph.op("NonMaxSuppression", boxes, scores, *constants)


class Detector(nn.Module):
    def __init__(self, network: Network, offset: float) -> None:
        super().__init__()
        self.network, self.offset = network, offset

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        boxes, logits = self.network(images)
        scores = (logits + self.offset).sigmoid()
        kept = Suppression.apply(boxes, scores)
        image, label, anchor = kept[:, 0], kept[:, 1], kept[:, 2]
        return boxes[image, anchor], scores[image, label, anchor], label, image


def export(path: Path, example: Feeds) -> None:
    [(name, array)] = example.items()
    torch.manual_seed(0)
    network, images = Network(), torch.from_numpy(array)
    calibrate(network, images)
    with torch.no_grad():
        lowest = network.eval()(images)[1].flatten().topk(_CANDIDATES + 1).values[-2:].mean()
        torch.onnx.export(
            Detector(network, float(torch.tensor(SCORE_THRESHOLD).logit() - lowest)).eval(),
            (images,),
            path,
            input_names=[name],
            output_names=["boxes", "scores", "labels", "images"],
            dynamic_axes={name: {0: "batch", 2: "height", 3: "width"}},
            dynamo=False,
            opset_version=17,
        )
