"""The GPU that tests build for: an emulated gfx1031, unless AOTC_CARD names this machine's card."""

import os

from aotc.targets.gpus import GPUS

CARD = os.environ.get("AOTC_CARD")
GPU = CARD or "gfx1031"


def is_emulated(target):
    return target in GPUS and (target != CARD or bool(os.environ.get("AOTC_CARD_EMULATED")))
