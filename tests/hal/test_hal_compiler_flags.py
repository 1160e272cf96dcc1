"""Compilers must accept the flags, and must not read more into them than the CPU has."""

import importlib.util
import re
import shutil
import subprocess
import sys

import pytest

from kernelpick import hal
from kernelpick.hal.features import lookup, table_for, without

MACRO = re.compile(r"#define __(?:ARM_FEATURE_)?([A-Z][A-Z0-9_]*?)(?:__)? 1\n")
ARM_MACROS = {"FP16_SCALAR_ARITHMETIC": "fp16", "MATMUL_INT8": "i8mm", "QRDMX": "rdm", "AES": "pmull"}
ARM_MACROS |= {"MEMORY_TAGGING": "mte", "JCVT": "jscvt", "COMPLEX": "fcma", "FP16_FML": "fhm"}


def compiler(family, arch):
    if family == "gcc":
        names = [f"{arch}-linux-gnu-gcc{suffix}" for suffix in ("", "-12")]
        return next(([name] for name in names if shutil.which(name)), None)
    if shutil.which("clang"):
        return ["clang", f"--target={arch}-linux-gnu"]
    if importlib.util.find_spec("ziglang"):
        return [sys.executable, "-m", "ziglang", "clang", f"--target={arch}-linux-gnu"]
    return None


def macros_of(command, flags, arch):
    arguments = [*command, *flags, "-Werror", "-dM", "-E", "-x", "c", "-"]
    macros = MACRO.findall(
        subprocess.run(arguments, input="", capture_output=True, text=True, check=True).stdout
    )
    renamed = ARM_MACROS if arch == "aarch64" else {}
    return {lookup(renamed.get(macro, macro)) for macro in macros} & table_for(arch).keys()


def features_switched_on(command, cpu):
    return macros_of(command, cpu.compiler_flags(), cpu.arch)


@pytest.mark.parametrize("family", ["gcc", "clang"])
@pytest.mark.parametrize(
    ("arch", "expected", "hidden"),
    [
        ("x86_64", "avx512_fp16", ["popcnt", "ssse3", "fma", "sse4a", "avx2", "avx512bw", "avx512vl", "aes"]),
        ("aarch64", "sve2", ["sve", "sve2", "dotprod", "lse", "rdm", "pmull", "sha512", "i8mm", "fhm"]),
    ],
    ids=["x86_64", "aarch64"],
)
def test_flags_are_accepted_and_claim_nothing_more(family, arch, expected, hidden):
    command = compiler(family, arch)
    if command is None:
        pytest.skip(f"no {family} for {arch}")
    everything = frozenset(table_for(arch))
    assert expected in features_switched_on(command, hal.Cpu(arch, everything))
    for name in hidden:
        cpu = hal.Cpu(arch, without(everything, [name]))
        assert features_switched_on(command, cpu) <= cpu.features, name


def test_examples():
    assert hal.parse("flags : sse sse2 lm").compiler_flags() == ["-march=x86-64", "-msse", "-msse2"]
    assert hal.parse("Features : asimd crc32 sme sme2").compiler_flags() == ["-march=armv8-a+crc"]
