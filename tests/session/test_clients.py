"""Libraries that make their own onnxruntime sessions, before and after `patch_onnxruntime`.

They need `pip install rapidocr==3.10.0 silero-vad==6.2.3`.
"""

import numpy as np
import onnxruntime
import pytest
from PIL import Image, ImageDraw, ImageFont

import aotc
from models import zoo

pytestmark = pytest.mark.slow

LINES = ["A compiler reads a program", "and translates it into another.", "Invoice 20417, total 86.50"]


def test_rapidocr_reads_a_page():
    rapidocr = pytest.importorskip("rapidocr")
    page = Image.new("RGB", (700, 300), "white")
    ImageDraw.Draw(page).text((30, 40), "\n".join(LINES), "black", ImageFont.load_default(36), spacing=40)
    expected = rapidocr.RapidOCR()(page)
    with aotc.patch_onnxruntime():
        engine = rapidocr.RapidOCR()
        actual = engine(page)
    for part in (engine.text_det, engine.text_cls, engine.text_rec):
        assert isinstance(part.session.session, aotc.InferenceSession)
    assert list(actual.txts) == list(expected.txts) == LINES
    np.testing.assert_array_equal(actual.boxes, expected.boxes)
    np.testing.assert_allclose(actual.scores, expected.scores, atol=1e-4)


@pytest.mark.parametrize("rate", [16000, 8000])
def test_silero_segments_a_recording(rate):
    silero, torch = pytest.importorskip("silero_vad"), pytest.importorskip("torch")
    voice = "piper_ljspeech_medium"
    speech = onnxruntime.InferenceSession(zoo.fetch(voice)[0]).run(None, zoo.feeds(voice))[0].ravel()
    speech = np.interp(np.arange(0, speech.size, 22050 / rate), np.arange(speech.size), speech)
    pause = np.zeros(rate)
    recording = torch.from_numpy(np.concatenate([pause, speech, pause, speech, pause]).astype(np.float32))

    def segments(model):
        return silero.get_speech_timestamps(recording, model, sampling_rate=rate)

    expected = segments(silero.load_silero_vad(onnx=True))
    with aotc.patch_onnxruntime():
        model = silero.load_silero_vad(onnx=True)
    assert isinstance(model.session, aotc.InferenceSession)
    assert segments(model) == expected
    assert len(expected) == 2
