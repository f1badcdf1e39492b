import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

import aotc
from models import zoo
from tests.runtime.c_programs import HERE, STRICT, execute, needs, succeed
from tests.runtime.onnx_models import DECODER_STATE, classifier, decoder, decoder_feeds

EXAMPLES = HERE.parents[1] / "examples"
SPECIAL_TOKENS = ["<|im_start|>", "<|im_end|>"]

pytestmark = needs("cmake", "make", "cc", "c++")


def build_example(name, bundle):
    flags = [f"-DCMAKE_{language}_FLAGS={' '.join(STRICT)}" for language in ("C", "CXX")]
    folder = bundle.with_name("build")
    succeed("cmake", EXAMPLES / name, "-B", folder, f"-DCMAKE_PREFIX_PATH={bundle}", *flags)
    succeed("cmake", "--build", folder)
    return folder / name


@pytest.mark.skipif(not Path("/usr/include/stb").is_dir(), reason="needs libstb-dev")
@pytest.mark.parametrize("real", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_classify(tmp_path, real):
    model = onnx.load(zoo.fetch("resnet50")[0]) if real else classifier(1000)
    program = build_example("classify", aotc.build(model, tmp_path / "out", name="resnet50"))
    image = Image.effect_mandelbrot((320, 256), (-2, -1, 0.5, 1), 30)
    image = Image.merge("RGB", (image, image.rotate(20), image.rotate(180)))
    image.save(tmp_path / "image.png")
    (tmp_path / "labels.txt").write_text("".join(f"class {n}\n" for n in range(1000)))

    middle = np.asarray(image)[16:-16, 48:-48] / 255
    pixels = ((middle - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)[None]
    session = onnxruntime.InferenceSession(model.SerializeToString())
    [[logits]] = session.run(None, {model.graph.input[0].name: pixels.astype(np.float32)})
    lines = succeed(program, "image.png", "labels.txt", cwd=tmp_path).splitlines()
    assert [line.split("  ")[-1] for line in lines] == [f"class {n}" for n in np.argsort(-logits)[:5]]
    assert execute(program, "labels.txt", cwd=tmp_path).stderr == "labels.txt: unknown image type\n"


def smollm2_tokenizer(model):
    tokenizer = Tokenizer(model)
    splitters = [
        pre_tokenizers.Digits(individual_digits=True),
        pre_tokenizers.ByteLevel(add_prefix_space=False),
    ]
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Sequence(splitters), decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL_TOKENS)
    return tokenizer


def assert_generates(folder, model, state, question):
    """What onnxruntime does when it is fed its own cache. Returns the answer."""
    program = build_example("generate", aotc.build(model, folder / "out", name="smollm2", state=state))
    tokenizer = smollm2_tokenizer(
        models.BPE.from_file(str(folder / "vocab.json"), str(folder / "merges.txt"))
    )
    session = onnxruntime.InferenceSession(model)
    cache = {x.name: np.zeros((1, x.shape[1], 0, x.shape[3]), np.float32) for x in session.get_inputs()[3:]}
    new, answer = tokenizer.encode(f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n").ids, []
    while len(answer) < 20 and new != [tokenizer.token_to_id("<|im_end|>")]:
        logits, *present = session.run(None, decoder_feeds(new, next(iter(cache.values())).shape[2]) | cache)
        cache, new = dict(zip(cache, present, strict=True)), [logits[0, -1].argmax()]
        answer += new
    printed = subprocess.check_output([program, folder, question, "20"]).decode(errors="replace")
    assert printed == tokenizer.decode(answer, skip_special_tokens=False).removesuffix("<|im_end|>") + "\n"
    return printed


def test_generate(tmp_path):
    question = "Isn't the \"café\" at  12 Rue\\Cler  open?!\n\nWe'll see."
    tokenizer, alphabet = smollm2_tokenizer(models.BPE()), pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=280, initial_alphabet=alphabet, special_tokens=SPECIAL_TOKENS)
    tokenizer.train_from_iterator([question], trainer)
    tokenizer.model.save(str(tmp_path))
    onnx.save(decoder(words=280), tmp_path / "decoder.onnx")
    assert len(assert_generates(tmp_path, tmp_path / "decoder.onnx", DECODER_STATE, question)) > 10


@pytest.mark.slow
def test_generate_with_smollm2(tmp_path):
    pytest.importorskip("torch")
    subprocess.run([sys.executable, EXAMPLES / "generate/export.py"], cwd=tmp_path, check=True)
    state, question = {"present.*": "past_key_values.*"}, "What is the capital of France?"
    assert "Paris" in assert_generates(tmp_path, tmp_path / "smollm2.onnx", state, question)
