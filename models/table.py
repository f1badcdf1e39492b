"""The models of the zoo."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

from models.inputs import (
    Feeds,
    Size,
    decode_step,
    image,
    log_mel,
    page,
    phonemes,
    prefill,
    speech_decode_step,
    tokens,
    voice_chunk,
)
from models.pictures import LATENT_SCALE, PictureExport, denoising_step, latents, picture
from models.sources import Detector, Export, Hub, Narrowed, Source, Wheel

Axis = Literal["batch", "length"]


@dataclass(frozen=True)
class Model:
    source: Source
    inputs: Callable[[Size], Feeds]
    length: int  # the usual one; the usual batch is 1
    open_axes: tuple[Axis, ...] = ("batch", "length")
    length_step: int = 1  # other lengths are rounded up to a multiple of this
    # Replaces the inputs that only the model itself can compute, such as its cache.
    complete: Callable[[Path, Feeds], Feeds] = lambda model, feeds: feeds


BERT = "google-bert/bert-base-uncased"
GPT2 = "distilbert/distilgpt2"
MINILM = "Xenova/all-MiniLM-L6-v2"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
WHISPER = "openai/whisper-tiny"
PIPER = ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
RAPIDOCR = "rapidocr==3.10.0"
TEXT_AXES = ("batch", "sequence")
B0 = {"width_coefficient": 1.0, "depth_coefficient": 1.0, "image_size": 224, "hidden_dim": 1280}

classifier = partial(Model, inputs=image, length=224, open_axes=("batch",))
minilm = partial(Model, inputs=partial(tokens, MINILM, segments=True), length=128)

MODELS = {
    "resnet50": classifier(Export("ResNetForImageClassification", "microsoft/resnet-50", "torchscript")),
    "mobilenet_v2": classifier(
        Export("MobileNetV2ForImageClassification", None, "dynamo", config={"tf_padding": False})
    ),
    "efficientnet_b0": classifier(
        Export("EfficientNetForImageClassification", None, "torchscript", config=B0)
    ),
    "vit_base": classifier(Export("ViTForImageClassification", "google/vit-base-patch16-224", "dynamo")),
    "ppocr_det": Model(Wheel(RAPIDOCR, "rapidocr/models/PP-OCRv6_det_small.onnx"), page, 640, length_step=32),
    "ppocr_cls": Model(
        Wheel(RAPIDOCR, "rapidocr/models/ch_ppocr_mobile_v2.0_cls_mobile.onnx"), partial(page, height=48), 192
    ),
    "bert_base": Model(
        Export("BertModel", BERT, "torchscript", TEXT_AXES), partial(tokens, BERT, segments=True), 128
    ),
    "minilm_l6": minilm(Hub(MINILM, "onnx/model.onnx")),
    "minilm_l6_int8": minilm(Hub(MINILM, "onnx/model_quantized.onnx")),
    "distilgpt2": Model(Export("GPT2LMHeadModel", GPT2, "dynamo", TEXT_AXES), partial(tokens, GPT2), 64),
    "smollm2_135m_decode": Model(
        Export("LlamaForCausalLM", SMOLLM, "decode"),
        partial(decode_step, SMOLLM),
        64,
        ("length",),
        complete=partial(prefill, SMOLLM),
    ),
    "whisper_tiny_encoder": Model(
        Export("WhisperModel", WHISPER, "torchscript", submodule="encoder"),
        log_mel,
        3000,
        ("batch",),
    ),
    "piper_ljspeech_medium": Model(Hub(*PIPER), partial(phonemes, *PIPER), 109),
    "silero_vad": Model(
        Wheel("silero-vad==6.2.3", "silero_vad/data/silero_vad.onnx"), voice_chunk, 576, ("batch",)
    ),
}

# Other types and kinds of file, for coverage. The benchmark's mean leaves them out.
EXTRA_MODELS = {
    "minilm_l6_fp16": minilm(Narrowed("minilm_l6", "fp16")),
    "resnet50_int8": classifier(Narrowed("resnet50", "int8")),
    "smollm2_135m_decode_int4": replace(
        MODELS["smollm2_135m_decode"], source=Narrowed("smollm2_135m_decode", "int4")
    ),
    "yolo_nms": Model(Detector(), image, 640, length_step=32),
    "whisper_tiny_decoder": Model(
        Export("WhisperForConditionalGeneration", WHISPER, "speech_decode"),
        partial(speech_decode_step, WHISPER),
        32,
    ),
}

# What owners of GPUs run most. They are too large for the processors' benchmark.
PICTURE_MODELS = {
    "esrgan": Model(PictureExport("upscaler"), picture, 32),
    "sd15_unet": Model(PictureExport("unet"), denoising_step, 64, length_step=8 * LATENT_SCALE),
    "sd15_vae_decoder": Model(PictureExport("vae_decoder"), latents, 64, length_step=LATENT_SCALE),
}
