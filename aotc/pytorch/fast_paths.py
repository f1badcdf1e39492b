"""The fused calls that torch.nn's attention layers make in inference, in operators that can be exported."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim: int,
    num_head: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    proj_weight: Tensor,
    proj_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    """A mask hides the scores where it is not zero. That of type 1 is by batch and key."""
    q, k, v = (
        functional.linear(x, weight, bias).unflatten(-1, (num_head, -1)).transpose(1, 2)
        for x, weight, bias in zip((query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3), strict=True)
    )
    scores = q @ k.transpose(2, 3) * (embed_dim // num_head) ** -0.5
    if mask is not None:
        scores = scores.masked_fill((mask[:, None, None] if mask_type == 1 else mask).bool(), -torch.inf)
    weights = scores.softmax(-1)
    output = functional.linear((weights @ v).transpose(1, 2).flatten(2), proj_weight, proj_bias)
    return output, (weights.mean(1) if average_attn_weights else weights) if need_weights else None


def encoder_layer(x: Tensor, width: int, heads: int, *rest: Any) -> Tensor:
    projections, (use_gelu, norm_first, epsilon), (mask, mask_type) = rest[:4], rest[4:7], rest[15:]
    first_norm, second_norm, expand, project = (rest[start : start + 2] for start in range(7, 15, 2))
    settings = {"mask": mask, "need_weights": False, "mask_type": mask_type}

    def attend(x: Tensor) -> Tensor:
        return attention(x, x, x, width, heads, *projections, **settings)[0]

    def feed_forward(x: Tensor) -> Tensor:
        activation = functional.gelu if use_gelu else functional.relu
        return functional.linear(activation(functional.linear(x, *expand)), *project)

    for block, (scale, shift) in ((attend, first_norm), (feed_forward, second_norm)):
        if norm_first:
            x = x + block(functional.layer_norm(x, (width,), scale, shift, epsilon))
        else:
            x = functional.layer_norm(x + block(x), (width,), scale, shift, epsilon)
    return x


def expand_fast_paths(module: torch.fx.GraphModule) -> None:
    plain = {
        torch._native_multi_head_attention: attention,
        torch._transformer_encoder_layer_fwd: encoder_layer,
    }
    for node in module.graph.nodes:
        if node.op == "call_function":
            node.target = plain.get(node.target, node.target)
    module.recompile()
