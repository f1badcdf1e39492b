"""Whole models that C programs run from files, and check against onnxruntime."""

import numpy as np
import onnxruntime

import aotc
from aotc.bundle.manifest import Manifest
from models import zoo
from models.embedding import tensor_files
from tests.graphs import assert_close, noise
from tests.runtime.c_programs import succeed
from tests.runtime.onnx_models import classifier, decoder, decoder_feeds

SMALL = {
    "vision": lambda: (classifier(), {"image": noise(2, 3, 45, 38)}),
    "text": lambda: (
        decoder(),
        decoder_feeds(np.arange(19), 4) | {"past_key": noise(1, 2, 4, 16), "past_value": noise(1, 2, 4, 16)},
    ),
}


class Case:
    def __init__(self, name, folder):
        self.name, self.folder = name, folder
        self.model, self.feeds = SMALL[name]() if name in SMALL else (zoo.fetch(name)[0], zoo.feeds(name))
        source = self.model.SerializeToString() if name in SMALL else self.model
        self.expected = onnxruntime.InferenceSession(source).run(None, self.feeds)

    def build(self, **options):
        bundle = aotc.build(self.model, self.folder / "model.aotc", name="model", **options)
        inputs = Manifest.read(bundle).signature.inputs
        tensor_files.write(self.folder / "inputs", (self.feeds[x.name] for x in inputs))
        return bundle

    def check(self, *command, extra=()):
        """Returns what the program prints."""
        printed = succeed(*command, self.folder / "inputs", self.folder / "outputs", *extra)
        # One ulp in its weights moves the int8 model by 1.4e-2, and Piper sums durations into positions.
        tolerance = 6e-2 if "int8" in self.name else 1e-3 if "piper" in self.name else 1e-4
        assert_close(tensor_files.read(self.folder / "outputs"), self.expected, tolerance)
        return printed.strip()
