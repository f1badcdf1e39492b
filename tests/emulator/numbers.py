"""Writes the emulator's numbers.def from LLVM's disassembler: python -m tests.emulator.numbers"""

import ctypes
import itertools
import re
import subprocess
import tempfile
import textwrap
from pathlib import Path

from aotc.targets.gpu import emulator
from tests.emulator.hip import library

PATH = Path(emulator.__file__).with_name("numbers.def")
# Each table, the processor that it is taken from, and the table that it amends.
TABLES = {
    "GCN": ("gfx906", None),
    "CDNA": ("gfx942", "GCN"),
    "RDNA3": ("gfx1150", None),
    "RDNA4": ("gfx1201", "RDNA3"),
}
_SIZES = {"b32": "dword", "b64": "dwordx2", "b96": "dwordx3", "b128": "dwordx4", "b256": "dwordx8"}
_SIZES |= {"b512": "dwordx16", "u8": "ubyte", "i8": "sbyte", "u16": "ushort", "i16": "sshort"}
_SIZES |= {"b8": "byte", "b16": "short"}

# From other generations' mnemonics to ours, which are RDNA2's.
RENAMES = [
    (r"_(e32|e64|sdwa|dpp|e64_dpp)$", ""),
    (r"^v_dual_", "v_"),
    (r"^v_addc_co", "v_add_co_ci"),
    (r"^v_subb(rev)?_co", r"v_sub\1_co_ci"),
    (r"^v_(add|sub|subrev)_([iu]\d\d)$", r"v_\1_nc_\2"),
    (r"^v_mad_mix", "v_fma_mix"),
    (r"^v_mfma_f32_16x16x16_?f16", "v_mfma_f32_16x16x16f16"),
    (r"^v_accvgpr_(read|write|mov)_b32", r"v_accvgpr_\1"),
    (r"^s_(add|sub)_co_ci", lambda m: "s_addc" if m[1] == "add" else "s_subb"),
    (r"^(s_add|s_sub|s_addk|v_mad)_co_(?=[iu]32$|[iu]64_)", r"\1_"),
    (r"^s_(and|or)_not([01])", lambda m: f"s_{m[1]}n{int(m[2]) + 1}"),
    (r"^s_ctz", "s_ff1"),
    (r"^s_clz_i32_u", "s_flbit_i32_b"),
    (r"^s_cls_i32", "s_flbit_i32"),
    (r"^v_clz_i32", "v_ffbh"),
    (r"^v_ctz_i32", "v_ffbl"),
    (r"^v_cls", "v_ffbh"),
    (r"_dx9_zero", "_legacy"),
    (r"^v_dot2acc", "v_dot2c"),
    (r"^v_cvt_pk_rtz", "v_cvt_pkrtz"),
    (r"^v_cvt_floor", "v_cvt_flr"),
    (r"^v_cvt_nearest", "v_cvt_rpi"),
    (r"_num_f", "_f"),
    (r"^s_wait_alu|^s_wait_(ds|km|sample|bvh|exp)cnt|^s_(set_inst_prefetch_distance|delay_alu)", "s_nop"),
    (r"^s_wait_storecnt.*", "s_waitcnt_vscnt"),
    (r"^s_barrier_wait", "s_barrier"),
    (r"^ds_load(_2addr)?(_stride64)?", lambda m: "ds_read" + "2" * bool(m[1]) + "st64" * bool(m[2])),
    (r"^ds_store(_2addr)?(_stride64)?", lambda m: "ds_write" + "2" * bool(m[1]) + "st64" * bool(m[2])),
    (
        r"^((?:s|global|flat|scratch)_(?:load|store))(_d16(?:_hi)?)?_([biu]\d+)$",
        lambda m: f"{m[1]}_{_SIZES[m[3]]}{m[2] or ''}",
    ),
    # Floats in scalar registers get the vector opcodes' arithmetic.
    (r"^v_s_", "v_"),
    (r"^s_(?=\w+_f(16|32)(_|$))(?!cvt_hi)", "v_"),
    (r"^s_cvt_f32_", "v_cvt_f32_"),
    (r"^v_cvt_pk_rtz", "v_cvt_pkrtz"),
]


def our_name(mnemonic):
    for pattern, replacement in RENAMES:
        mnemonic = re.sub(pattern, replacement, mnemonic)
    return mnemonic


def _probes(table):
    """For each opcode number, some encodings of which one is valid if the opcode exists."""
    is_gfx9, is_gfx12 = table in ("GCN", "CDNA"), table == "RDNA4"
    for code in range(256):
        for d, a in itertools.product((0, 1), repeat=2):
            if code < 96:
                yield "SOP2", code, [0x80000000 | code << 23]
            if code < 29:
                yield "SOPK", code, [0xB0000000 | code << 23]
            if code < 128:
                yield "SOPC", code, [0xBF000000 | code << 16]
                yield "SOPP", code, [0xBF800000 | code << 16]
            yield "SOP1", code, [0xBE800000 | code << 8 | a * 0xC1]
            if code < 64:
                yield (
                    "SMEM",
                    code,
                    [(0xC0020000 if is_gfx9 else 0xF4000000) | code << (13 if is_gfx12 else 18), 0],
                )
            yield "VOP3", code, [0x7C000000 | code << 17 | 256]
            if code < 62:
                yield "VOP3", 256 + code, [code << 25 | 256]
            if code < 128:
                yield "VOP3", (320 if is_gfx9 else 384) + code, [0x7E000000 | code << 9 | a * 256]
                yield "GLOBAL", code, _global(table, code, a)
                sources = 256 | d * (256 << 9 | a * 256 << 18)
                tag = 0xD3800000 if is_gfx9 else 0xCC000000
                yield "VOP3P", code, [tag | code << 16 | 1 << 14, sources | 3 << 27]
                yield "VOP3P", code, [tag | code << 16, sources]
            yield "DS", code, [0xD8000000 | code << (17 if is_gfx9 else 18), 0]
    for code, sources in itertools.product(
        range(448 if is_gfx9 else 512, 896 if is_gfx9 else 1024), range(4)
    ):
        word = (256, 256 | 256 << 9, 256 | 256 << 9 | 256 << 18, 0)[sources]
        yield "VOP3", code, [(0xD0000000 if is_gfx9 else 0xD4000000) | code << 16, word]


def _global(table, code, returns):
    if table == "RDNA4":
        return [0xEE000000 | code << 14 | 124 * returns, returns << 20, 0]
    if table == "RDNA3":
        return [0xDC020000 | code << 18 | returns << 14, 0]
    return [0xDC008000 | code << 18 | returns << 16, 0]


def disassemble(processor, cases):
    """LLVM's text for each list of words that is an instruction, and its size, by its position."""
    padded = ([*words, 0xBF800000, 0xBF800000][:3] for words in cases)
    source = "".join(f"case{i}: .long {a}, {b}, {c}\n" for i, (a, b, c) in enumerate(padded))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "all.o")
        assemble = [
            "llvm-mc-19",
            "-triple=amdgcn-amd-amdhsa",
            f"-mcpu={processor}",
            "-filetype=obj",
            "-o",
            path,
        ]
        subprocess.run(assemble, input=source, text=True, check=True)
        listing = subprocess.check_output(["llvm-objdump-19", "-d", f"--mcpu={processor}", path], text=True)
    found = re.findall(r"<case(\d+)>:\n\s*(.*?)\s*// \w+:((?: [0-9A-F]{8})+)", listing)
    return {int(n): (text, len(words.split())) for n, text, words in found if not text.startswith(".long")}


def mnemonics(table):
    probes = list(_probes(table))
    texts = disassemble(TABLES[table][0], [words for *_, words in probes])
    return {probes[n][:2]: text.split()[0] for n, (text, _) in texts.items()}


def definitions():
    knows = library().aotc_emulator_knows
    knows.restype = ctypes.c_bool
    lines, names = [], {None: {}}
    for table, (_, base) in TABLES.items():
        ours = {key: our_name(mnemonic) for key, mnemonic in mnemonics(table).items()}
        # Before RDNA, these write a second mask.
        skipped = "v_cmpx" if table in ("GCN", "CDNA") else "-"
        names[table] = {
            key: name if knows(name.encode()) and not name.startswith(skipped) else "-"
            for key, name in ours.items()
        }
        changed = {key: name for key, name in names[table].items() if name != names[base].get(key, "-")}
        runs = itertools.groupby(enumerate(sorted(changed)), lambda item: (item[1][0], item[1][1] - item[0]))
        lines.append("")
        for _, run in runs:
            keys = [key for _, key in run]
            opening = f"NUMBERS({table}, {keys[0][0]}, {keys[0][1]}, "
            text = textwrap.wrap(
                " ".join(changed[key] for key in keys), 106, initial_indent=" " * len(opening)
            )
            lines.append(opening + ' "\n    '.join(f'"{line.strip()}' for line in text) + '")')
    return "\n".join([_HEADING, *lines, ""])


_HEADING = """// How other generations number the opcodes. Written by `python -m tests.emulator.numbers`.
//
// NUMBERS(instruction set, format, first number, our names for that and the following ones)
// CDNA amends GCN's numbers, and RDNA4 RDNA3's. "-" is an opcode that is not emulated."""

if __name__ == "__main__":
    PATH.write_text(definitions())
