"""Small models of the kinds that applications embed."""

import numpy as np
from onnx import numpy_helper, parser


def parse(graph, **shapes):
    """`shapes` are those of the weights, which are made up."""
    model = parser.parse_model(f'<ir_version: 9, opset_import: ["": 20]> {graph}')
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        values = random.standard_normal(shape) / np.sqrt(max(shape))
        model.graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), name))
    return model


def classifier(classes=10):
    graph = f"""classifier (float[batch, 3, height, width] image) => (float[batch, {classes}] logits) {{
        stem = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(image, w1)
        active = Relu(stem)
        pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(active)
        wide = Conv<pads = [1, 1, 1, 1]>(pooled, w2)
        deep = Conv<group = 32, pads = [1, 1, 1, 1]>(wide, w3)
        gated = HardSwish(deep)
        mean = GlobalAveragePool(gated)
        flat = Flatten(mean)
        logits = MatMul(flat, w4)
    }}"""
    return parse(graph, w1=(32, 3, 3, 3), w2=(32, 32, 3, 3), w3=(32, 1, 3, 3), w4=(32, classes))


def decoder(words=50):
    """One causal layer with a cache of keys and values, and the interface that Hugging Face exports."""
    graph = """decoder (
        int64[batch, length] input_ids, int64[batch, total] attention_mask, int64[batch, length] position_ids,
        float[batch, 2, past, 16] past_key, float[batch, 2, past, 16] past_value
    ) => (
        float[batch, length, words] logits,
        float[batch, 2, total, 16] present_key, float[batch, 2, total, 16] present_value
    ) <
        int64[4] split = {0, 0, 2, 16}, int64[3] merge = {0, 0, 32}, int64 one = {1}, int64[2] outer = {1, 2},
        int64[2] inner = {1, 3}, float lowest = {-1e9}
    > {
        words = Gather(vocabulary, input_ids)
        places = Gather(positions, position_ids)
        embedded = Add(words, places)
        x = LayerNormalization(embedded, gain)
    """
    for name in ("query", "key", "value"):
        graph += f"""
        flat_{name} = MatMul(x, w_{name})
        split_{name} = Reshape(flat_{name}, split)
        {name} = Transpose<perm = [0, 2, 1, 3]>(split_{name})"""
    graph += """
        present_key = Concat<axis = 2>(past_key, key)
        present_value = Concat<axis = 2>(past_value, value)
        keys = Transpose<perm = [0, 1, 3, 2]>(present_key)
        scores = MatMul(query, keys)
        counts = CumSum(attention_mask, one)
        columns = Unsqueeze(counts, outer)
        ends = Add(position_ids, one)
        rows = Unsqueeze(ends, inner)
        visible = LessOrEqual(columns, rows)
        masked = Where(visible, scores, lowest)
        shares = Softmax(masked)
        heads = MatMul(shares, present_value)
        together = Transpose<perm = [0, 2, 1, 3]>(heads)
        mixed = Reshape(together, merge)
        summed = Add(mixed, x)
        hidden = Gelu(summed)
        logits = MatMul(hidden, w_out)
    }"""
    square = dict.fromkeys(("w_query", "w_key", "w_value"), (32, 32))
    return parse(graph, vocabulary=(words, 32), positions=(512, 32), gain=(32,), w_out=(32, words), **square)


DECODER_STATE = {"present_*": "past_*"}


def decoder_feeds(tokens, past):
    tokens = np.array(tokens, np.int64, ndmin=2)
    batch, length = tokens.shape
    return {
        "input_ids": tokens,
        "attention_mask": np.ones((batch, past + length), np.int64),
        "position_ids": np.tile(np.arange(past, past + length), (batch, 1)),
    }


def empty_cache(batch=1):
    return dict.fromkeys(("past_key", "past_value"), np.zeros((batch, 2, 0, 16), np.float32))
