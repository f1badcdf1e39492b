"""The instruction set extensions that kernels may use, and where a processor reports each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Feature:
    word: str  # one of the `aotc_cpu_word`s of runtime_c/model.h
    bit: int
    state: int = 0  # x86: the bits of XCR0 by which the system says that it saves the registers
    switch: str = ""  # its name on clang's command line, where that differs


_YMM, _ZMM = 0x06, 0xE6

# By architecture, then by clang's name.
FEATURES: dict[str, dict[str, Feature]] = {
    "x86_64": {
        "sse3": Feature("CPUID_1_ECX", 0),
        "ssse3": Feature("CPUID_1_ECX", 9),
        "fma": Feature("CPUID_1_ECX", 12, _YMM),
        "cx16": Feature("CPUID_1_ECX", 13),
        "sse4.1": Feature("CPUID_1_ECX", 19),
        "sse4.2": Feature("CPUID_1_ECX", 20),
        "movbe": Feature("CPUID_1_ECX", 22),
        "popcnt": Feature("CPUID_1_ECX", 23),
        "avx": Feature("CPUID_1_ECX", 28, _YMM),
        "f16c": Feature("CPUID_1_ECX", 29, _YMM),
        "bmi": Feature("CPUID_7_EBX", 3),
        "avx2": Feature("CPUID_7_EBX", 5, _YMM),
        "bmi2": Feature("CPUID_7_EBX", 8),
        "avx512f": Feature("CPUID_7_EBX", 16, _ZMM),
        "avx512dq": Feature("CPUID_7_EBX", 17, _ZMM),
        "avx512cd": Feature("CPUID_7_EBX", 28, _ZMM),
        "avx512bw": Feature("CPUID_7_EBX", 30, _ZMM),
        "avx512vl": Feature("CPUID_7_EBX", 31, _ZMM),
        "avx512vbmi": Feature("CPUID_7_ECX", 1, _ZMM),
        "avx512vnni": Feature("CPUID_7_ECX", 11, _ZMM),
        "avxvnni": Feature("CPUID_7_1_EAX", 4, _YMM),
        "avx512bf16": Feature("CPUID_7_1_EAX", 5, _ZMM),
        "sahf": Feature("CPUID_EXTENDED_ECX", 0),
        "lzcnt": Feature("CPUID_EXTENDED_ECX", 5),
    },
    "aarch64": {
        "fullfp16": Feature("HWCAP", 10, switch="fp16"),
        "dotprod": Feature("HWCAP", 20),
        "i8mm": Feature("HWCAP2", 13),
        "bf16": Feature("HWCAP2", 14),
    },
}
