"""Writes resnet50.onnx and labels.txt."""

from pathlib import Path

import torch
import transformers

model = transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50").eval()
names = {"input_names": ["pixel_values"], "output_names": ["logits"]}
torch.onnx.export(model, (torch.zeros(1, 3, 224, 224),), "resnet50.onnx", **names)
Path("labels.txt").write_text("".join(f"{label}\n" for _, label in sorted(model.config.id2label.items())))
