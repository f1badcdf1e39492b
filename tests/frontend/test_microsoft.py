"""The com.microsoft operators, against onnxruntime, which defines them."""

from dataclasses import dataclass, field

import numpy as np
import onnx
import pytest
from onnx import helper

from aotc.frontend import registry
from tests.cards import GPU
from tests.frontend.node_cases import through_evaluator
from tests.graphs import assert_close, noise
from tests.onnx_text import by_onnxruntime, parse, prepared

F, I32, U8, I8 = np.float32, np.int32, np.uint8, np.int8


@dataclass
class Weight:
    value: np.ndarray


@dataclass
class Case:
    kind: str
    inputs: tuple
    outputs: str = "y"  # a letter for each, and "-" for one that is left out
    attributes: dict = field(default_factory=dict)

    def model_and_feeds(self):
        names = ["" if x is None else f"x{at}" for at, x in enumerate(self.inputs)]
        given = dict(zip(names, self.inputs, strict=True))
        feeds = {name: np.asarray(x) for name, x in given.items() if name and not isinstance(x, Weight)}
        model = parse("() => () {}", **{name: x.value for name, x in given.items() if isinstance(x, Weight)})
        outputs = [letter.strip("-") for letter in self.outputs]
        graph = model.graph
        graph.node.append(
            helper.make_node(self.kind, names, outputs, domain="com.microsoft", **self.attributes)
        )
        for name, x in feeds.items():
            graph.input.append(
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            )
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs if name)
        return model, feeds


def case(kind, *inputs, outputs="y", **attributes):
    return Case(kind, inputs, outputs, attributes)


_seeds = iter(range(10**6))


def x(*shape, dtype=F):
    return noise(*shape, seed=next(_seeds), dtype=dtype)


def w(*shape, dtype=F):
    values = x(*shape, dtype=dtype)
    # Seven bits, or onnxruntime's sums saturate on processors without VNNI.
    return Weight(values // 2 if dtype is I8 else values / 3 if dtype is F else values)


def q(*shape):
    """Codes, their scale and their zero point."""
    return x(*shape, dtype=U8), *OUT


def scales(*shape):
    return Weight(abs(x(*shape)) / 100 + F(0.001))


OUT = Weight(F(0.031)), Weight(U8(120))
WIDE = Weight(F(0.37)), Weight(U8(130))
PADDED = np.array([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]], I32)
ANGLES = Weight(np.cos(x(16, 8))), Weight(np.sin(x(16, 8)))
GROUPED = {"num_heads": 4, "kv_num_heads": 2, "outputs": "ykv"}
IDS = np.array([[1, 7, 3], [0, 2, 2]], I32)

CASES = [
    case("Gelu", x(2, 9)),
    case("BiasGelu", x(2, 9), w(9)),
    case("FastGelu", x(2, 9), w(9)),
    case("QuickGelu", x(2, 9), alpha=1.5),
    case("FusedConv", x(1, 4, 6, 6), w(8, 4, 3, 3), w(8), activation="Relu", pads=[1] * 4),
    case("FusedConv", x(1, 4, 6, 6), w(8, 4, 1, 1), w(8), x(1, 8, 6, 6), activation="Clip",
         activation_params=[-0.5, 0.5]),
    case("FusedConv", x(1, 4, 6), w(4, 1, 3), group=4, activation="HardSigmoid",
         activation_params=[0.3, 0.4]),
    case("FusedGemm", x(3, 5), w(4, 5), w(4), transB=1, activation="LeakyRelu", activation_alpha=0.2),
    case("FusedMatMul", x(2, 5, 3), x(2, 4, 5), transA=1, transB=1, alpha=0.5),
    case("FusedMatMul", x(3, 2, 5), x(5, 2, 4), transBatchA=1, transBatchB=1),
    case("TransposeMatMul", x(5, 3), x(5, 4), transA=1),
    case("SkipLayerNormalization", x(2, 3, 8), x(2, 3, 8), w(8), w(8), w(8), outputs="y--s"),
    case("SkipLayerNormalization", x(2, 3, 8), x(3, 8), w(8), epsilon=0.1),
    case("SkipSimplifiedLayerNormalization", x(2, 3, 8), x(2, 3, 8), w(8), w(8), outputs="y--s"),
    case("EmbedLayerNormalization", IDS, IDS % 2, w(8, 6), w(4, 6), w(2, 6), w(6), w(6), PADDED[:, 1:4],
         outputs="yms"),
    case("EmbedLayerNormalization", IDS, None, w(8, 6), w(8, 6), None, w(6), w(6), None, IDS[:1],
         outputs="ym"),
    case("RotaryEmbedding", x(2, 3, 32), IDS.astype(np.int64), *ANGLES),
    case("RotaryEmbedding", x(2, 2, 3, 16), np.array([5]), *ANGLES, interleaved=1),
    case("RotaryEmbedding", x(2, 3, 64), np.array([2]), *ANGLES, num_heads=2, rotary_embedding_dim=16),
    case("Attention", x(2, 5, 8), w(8, 24), w(24), PADDED, num_heads=2),
    case("Attention", x(2, 5, 8), w(8, 20), w(20), I32([5, 3]), None, x(1, 2, 5, 5), num_heads=2, scale=0.3,
         qkv_hidden_sizes=[4, 4, 12]),
    case("Attention", x(2, 5, 8), w(8, 24), w(24), I32([5, 4, 0, 1]), num_heads=2),
    case("Attention", x(2, 2, 8), w(8, 24), w(24), PADDED, x(2, 2, 2, 3, 4), num_heads=2, unidirectional=1,
         outputs="yp"),
    case("MultiHeadAttention", x(2, 3, 8), x(2, 5, 8), x(2, 5, 12), w(28), PADDED, x(2, 1, 3, 5),
         num_heads=2),
    case("MultiHeadAttention", x(2, 3, 8), x(2, 2, 5, 4), x(2, 2, 5, 4), num_heads=2),
    case("MultiHeadAttention", x(2, 2, 8), x(2, 2, 8), x(2, 2, 8), None, None, None, x(2, 2, 3, 4),
         x(2, 2, 3, 4), num_heads=2, unidirectional=1, outputs="ykv"),
    case("MultiHeadAttention", x(1, 2, 8), x(1, 4, 8), x(1, 4, 8), num_heads=2, unidirectional=1),
    case("GroupQueryAttention", x(2, 3, 128), None, None, None, None, I32([2, 2]), I32(3), *ANGLES,
         IDS.astype(np.int64), do_rotary=1, **GROUPED),
    case("GroupQueryAttention", x(1, 5, 64), x(1, 5, 32), x(1, 5, 32), None, None, I32([4]), I32(5),
         **GROUPED),
    case("GroupQueryAttention", x(2, 1, 128), None, None, x(2, 2, 6, 16), x(2, 2, 6, 16), I32([6, 6]), I32(7),
         *ANGLES, do_rotary=1, **GROUPED),
    case("GroupQueryAttention", x(1, 3, 64), x(1, 3, 32), x(1, 3, 32), x(1, 2, 4, 16), x(1, 2, 4, 16),
         I32([6]), I32(7), *ANGLES, do_rotary=1, rotary_interleaved=1, local_window_size=3, softcap=2.0,
         **GROUPED),
    case("MatMulNBits", x(3, 64), w(10, 2, 16, dtype=U8), scales(20), K=64, N=10, block_size=32, bits=4),
    case("MatMulNBits", x(2, 1, 40), w(10, 3, 8, dtype=U8), scales(10, 3), w(10, 2, dtype=U8), None, w(10),
         K=40, N=10, block_size=16, bits=4),
    case("MatMulNBits", x(1, 512), w(130, 16, 16, dtype=U8), scales(130, 16), w(130, 8, dtype=U8), K=512,
         N=130, block_size=32, bits=4),
    case("MatMulNBits", x(3, 64), w(8, 2, 32, dtype=U8), scales(8, 2), K=64, N=8, block_size=32, bits=8),
    case("MatMulNBits", x(3, 64), w(8, 2, 8, dtype=U8), scales(8, 2), K=64, N=8, block_size=32, bits=2),
    case("GatherBlockQuantized", w(8, 32, dtype=U8), IDS, scales(8, 2), block_size=32),
    case("QuantizeLinear", x(3, 8), *OUT),
    case("DequantizeLinear", *q(3, 8)),
    case("QLinearAdd", *q(3, 8), *q(8), *WIDE),
    case("QLinearMul", *q(3, 8), *q(3, 1), *WIDE),
    case("QLinearSigmoid", *q(3, 8), *OUT),
    case("QLinearLeakyRelu", *q(3, 8), *WIDE, alpha=0.2),
    case("QLinearSoftmax", *q(3, 8), Weight(F(1 / 256)), Weight(U8(0)), axis=1, opset=13),
    case("QLinearAveragePool", *q(1, 5, 5, 4), *WIDE, kernel_shape=[3, 3], pads=[1] * 4, channels_last=1),
    case("QLinearGlobalAveragePool", *q(2, 4, 5, 5), *OUT, channels_last=0),
    case("QLinearConcat", *WIDE, *q(3, 2), *q(3, 5), axis=1),
    case("QLinearWhere", x(3, 8) > 0, *q(3, 8), *q(8), *WIDE),
    case("QLinearConv", *q(1, 5, 5, 4), w(8, 4, 3, 3, dtype=I8), scales(8), Weight(I8(0)), *WIDE,
         w(8, dtype=I32), pads=[1] * 4, channels_last=1),
    case("QGemm", *q(3, 16), w(5, 16, dtype=I8), scales(5), Weight(np.zeros(5, I8)), w(5, dtype=I32), *WIDE,
         transB=1),
    case("QGemm", *q(3, 16), w(16, 5, dtype=U8), *OUT, alpha=0.5),
    case("MatMulIntegerToFloat", x(3, 16, dtype=U8), w(16, 5, dtype=I8), F([0.1]), scales(5), U8([3]), None,
         w(5)),
    case("DynamicQuantizeMatMul", x(2, 3, 16), w(16, 5, dtype=U8), scales(5), w(5, dtype=U8), w(5)),
    case("QAttention", x(2, 5, 8, dtype=U8), w(8, 24, dtype=I8), w(24), OUT[0], scales(24), I32([5, 3]),
         OUT[1], num_heads=2),
    case("DynamicQuantizeLSTM", x(1, 1, 6), w(1, 6, 16, dtype=I8), w(1, 4, 16, dtype=I8), w(1, 32), None,
         x(1, 1, 4), x(1, 1, 4), None, scales(1), Weight(I8([0])), scales(1), Weight(I8([0])), hidden_size=4,
         outputs="yhc"),
]  # fmt: skip

# onnxruntime has no kernels for these on a processor, so the standard operators stand in.
WRITTEN_OUT = [
    (case("BiasAdd", x(1, 3, 4), x(4), x(1, 3, 4)), lambda a, b, c: a + b + c),
    (
        case("BiasSplitGelu", x(1, 3, 8), x(8)),
        lambda a, b: (a + b)[..., :4] * _unary("Gelu", (a + b)[..., 4:]),
    ),
    (case("GemmFastGelu", x(3, 4), x(4, 5), x(5)), lambda a, b, c: _unary("FastGelu", a @ b + c)),
    (
        case("QLinearReduceMean", x(3, 5, dtype=U8), F(1), U8(0), F(1), U8(0), axes=[1], keepdims=0),
        lambda a, *_: np.rint(a.mean(1)).astype(U8),
    ),
]


def _unary(kind, values):
    return by_onnxruntime(*case(kind, values).model_and_feeds())[0]


RUNNERS = [
    pytest.param(through_evaluator, id="evaluator"),
    pytest.param(lambda model, feeds: prepared(model).run(feeds), id="cpu", marks=pytest.mark.slow),
    pytest.param(lambda model, feeds: prepared(model, GPU).run(feeds), id="gpu", marks=pytest.mark.slow),
]


@pytest.mark.parametrize("run", RUNNERS)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.kind)
def test_against_onnxruntime(case, run):
    model, feeds = case.model_and_feeds()
    assert_close(run(model, feeds), by_onnxruntime(model, feeds))


@pytest.mark.parametrize("run", RUNNERS)
@pytest.mark.parametrize(("case", "meaning"), WRITTEN_OUT, ids=[case.kind for case, _ in WRITTEN_OUT])
def test_against_the_definition(case, meaning, run):
    assert_close(run(*case.model_and_feeds()), [meaning(*case.inputs)])


def test_every_operator_has_a_case():
    defined = {name for domain, name in registry.OPERATORS if domain == registry.MICROSOFT}
    assert defined == {case.kind for case in CASES} | {case.kind for case, _ in WRITTEN_OUT}
