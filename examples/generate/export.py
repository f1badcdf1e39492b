"""Writes smollm2.onnx, which takes any number of tokens after a cache of any length, and its vocabulary."""

import torch
import transformers
from huggingface_hub import hf_hub_download

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


class WithCache(torch.nn.Module):
    """Takes and gives the cache as plain tensors, and gives the logits of the last token alone."""

    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.LlamaForCausalLM.from_pretrained(REPOSITORY, dtype=torch.float32)

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        ids, mask, positions, *past = inputs
        cache = transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))
        logits = self.model(ids, mask, positions, cache, logits_to_keep=1).logits
        return logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))


module = WithCache().eval()
config = module.model.config
parts = [f"{layer}.{part}" for layer in range(config.num_hidden_layers) for part in ("key", "value")]
cache = [torch.zeros(1, config.num_key_value_heads, 4, config.head_dim) for _ in parts]
torch.onnx.export(
    module,
    (torch.tensor([[1, 2, 3]]), torch.ones(1, 7, dtype=torch.int64), torch.tensor([[4, 5, 6]]), *cache),
    "smollm2.onnx",
    input_names=[
        "input_ids",
        "attention_mask",
        "position_ids",
        *(f"past_key_values.{part}" for part in parts),
    ],
    output_names=["logits", *(f"present.{part}" for part in parts)],
    dynamic_shapes=(({1: "length"}, {1: "past + length"}, {1: "length"}, *[{2: "past"}] * len(parts)),),
)
for name in ("vocab.json", "merges.txt"):
    hf_hub_download(REPOSITORY, name, local_dir=".")
