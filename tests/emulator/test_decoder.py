"""The decoder against LLVM's disassembler, on every opcode of every encoding."""

import ctypes
import random
import re
import shutil
import subprocess

import pytest

from tests.emulator import numbers as tables
from tests.emulator.hip import library

pytestmark = pytest.mark.skipif(
    not (shutil.which("llvm-objdump-19") and shutil.which("llvm-mc-19")),
    reason="needs llvm-objdump-19 and llvm-mc-19 (Debian's llvm-19)",
)

LITERAL, SDWA, DPP16, DPP8, NULL = 255, 249, 250, 233, 125

# What compiled compute kernels in wave32 have no use for.
NOT_EMULATED = re.compile(
    "|".join(
        [
            r"^s_(version|getreg|call|subvector|wqm|rfe|quadmask|bitreplicate|movrelsd|buffer|mem|atc|get_wave)",
            r"^s_(set(kill|halt)|sendmsg|..cperflevel|ttrace|cbranch_cdbg|endpgm_|code_end|wait_idle|\w+_mode)",
            r"saveexec_b64|wrexec|^v_cmpx?_(f|t|tru)_|^v_(illegal|pipeflush|clrexcp|swaprel|movrelsd_2)",
            r"^v_(cube|interp|mullit|trig_preop|m?qsad|msad|sad_hi|cvt_pk_u8)|^v_cvt_(pk)?norm",
            r"^ds_(nop|mskor|wrap|wrxchg2|condxchg|consume|append|gws|ordered)|addtid|^buffer_(atomic|\w*format)",
        ]
    )
)


def encodings(rng):
    """One instruction for each opcode and each choice of the operand fields that it has."""

    def sgpr():
        return 4 * rng.randrange(1, 20)

    def vgpr():
        return rng.randrange(1, 250)

    def source():
        return rng.choice([sgpr(), 256 + vgpr(), 256 + vgpr()])

    for code in range(256):
        for d, a, b in ((0, 0, 0), (1, 0, 0), (0, 1, 0), (1, 1, 0), (0, 1, 1), (1, 1, 1)):
            first = rng.choice([sgpr(), sgpr(), LITERAL])
            if code < 96:
                yield [0x80000000 | code << 23 | d * sgpr() << 16 | b * sgpr() << 8 | a * first]
            if code < 29:
                yield [0xB0000000 | code << 23 | d * sgpr() << 16 | a]
            if code < 128:
                yield [0xBF000000 | code << 16 | b * sgpr() << 8 | a * first]
                yield [0xBF800000 | code << 16]
            yield [0xBE800000 | d * sgpr() << 16 | code << 8 | a * first]
            yield [0xF4000000 | code << 18 | d * 16 << 6 | a * sgpr() // 2, b * sgpr() << 25]
        short = [0x7C000000 | code << 17 | sgpr() << 9, 0x7E000000 | sgpr() << 17 | code << 9]
        for word in short + [code << 25 | vgpr() << 17 | sgpr() << 9] * (code < 62):
            yield [word | 256 + vgpr()]
            yield [word | LITERAL]
            yield [word | SDWA, 0x00050000 | vgpr()]
            yield [word | SDWA, 0x82850000 | sgpr()]
            yield [word | DPP16, 0xFF011100 | vgpr()]
            yield [word | DPP8, 0x12345600 | vgpr()]
        for fields in range(16):
            word = sum((fields >> i & 1) * vgpr() << 8 * i for i in range(4))
            yield [0xD8000000 | code << 18, word]
            yield [0xE0000000 | code << 18 | (fields & 1) << 12, word & 0xFFFF | (fields > 3) * 0x08010000]
            for segment in range(3 * (code < 128)):
                base = (sgpr() if fields & 4 and segment else NULL) << 16
                yield [
                    0xDC000000 | code << 18 | (fields >> 3) << 16 | segment << 14,
                    word & 0xFF00FFFF | base,
                ]
    for code in range(1024):
        for count in range(1, 4):
            for sources in ([source(), source(), source()], [256 + vgpr(), sgpr(), sgpr()], [LITERAL] * 3):
                word = sum(number << 9 * i for i, number in enumerate(sources[:count]))
                yield [0xD4000000 | code << 16 | (126 if code < 256 and code & 16 else sgpr()), word]
                if code < 128:
                    yield [0xCC004000 | code << 16 | vgpr(), word | 3 << 27]


@pytest.fixture(scope="module")
def disassembly(tmp_path_factory):
    """For each valid encoding: LLVM's text and size, and ours."""
    path = tmp_path_factory.mktemp("decoder") / "all.o"
    cases = [[*words, 0xBF800000, 0xBF800000][:3] for words in encodings(random.Random(0))]
    source = "".join(f"case{i}: .long {a}, {b}, {c}\n" for i, (a, b, c) in enumerate(cases))
    assemble = ["llvm-mc-19", "-triple=amdgcn-amd-amdhsa", "-mcpu=gfx1031", "-filetype=obj", "-o", path]
    subprocess.run(assemble, input=source, text=True, check=True)
    listing = subprocess.check_output(["llvm-objdump-19", "-d", "--mcpu=gfx1031", path], text=True)
    results, text = [], ctypes.create_string_buffer(256)
    for number, theirs, words in re.findall(r"<case(\d+)>:\n\s*(.*?)\s*// \w+:((?: [0-9A-F]{8})+)", listing):
        if not theirs.startswith(".long") and "/*" not in theirs:
            encoded = (ctypes.c_uint32 * 3)(*cases[int(number)])
            size = library().aotc_emulator_disassemble(b"gfx1031", encoded, text, ctypes.c_size_t(len(text)))
            results.append((theirs, len(words.split()), text.value.decode(), size))
    return results


def mnemonic(text):
    return re.sub(r"_(e32|e64|sdwa|dpp)$", "", text.split()[0])


def registers(text):
    """In order of first mention: ours repeats an accumulator as a source."""
    return list(dict.fromkeys(re.findall(r"\b[sv]\d+\b|\b[sv]\[\d+:\d+\]", text)))


def numbers(text):
    spans = [(name[0], *map(int, re.findall(r"\d+", name))) for name in registers(text)]
    return {(span[0], number) for span in spans for number in range(span[1], span[-1] + 1)}


def test_names_sizes_and_registers_agree_with_llvm(disassembly):
    known = [case for case in disassembly if case[2] != "unknown"]
    wrong = {}
    for theirs, their_size, ours, our_size in known:
        # LLVM lists a memory instruction's operands in the order of its encoding.
        operands = registers if theirs.startswith(("v_", "s_")) and "s_load" not in theirs else numbers
        if (mnemonic(theirs), their_size, operands(theirs)) != (mnemonic(ours), our_size, operands(ours)):
            wrong[theirs] = ours
    assert len(known) > 5000
    assert not wrong


def test_every_compute_opcode_is_known(disassembly):
    known = {mnemonic(ours) for _, _, ours, _ in disassembly}
    missing = {mnemonic(theirs) for theirs, *_ in disassembly} - known
    assert not sorted(name for name in missing if not NOT_EMULATED.search(name))


@pytest.mark.slow
def test_the_other_generations_numbers_are_llvms():
    assert tables.PATH.read_text() == tables.definitions()
