"""Which of QEMU's CPUs is most like a machine. What QEMU really gives is found by asking it."""

import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

from kernelpick import hal
from kernelpick.hal.features import X86, lookup
from kernelpick.hal.identity import family_and_model
from kernelpick.hal.model import Cpu
from kernelpick.hal.other_features import X86_WORDS, has_other

_ASK = "import kernelpick; print(kernelpick.cpu().to_json())"
_PATIENCE_SECONDS = 120

# Arm's models have switches only for SVE and SME. A version of QEMU may lack some of these.
_ARM_MODELS = ("cortex-a53", "neoverse-n1", "a64fx", "neoverse-v1", "neoverse-n2")
# No feature of ours, but programs count on them. XSAVE is how they learn that AVX is enabled.
_WITH_SSE4_2, _WITH_AVX = ("lahf-lm", "rdtscp"), ("xsave", "xsaveopt")


class Emulation(NamedTuple):
    command: list[str]  # the program follows
    cpu: Cpu  # as a program there sees it


Probe = Callable[[list[str]], Cpu | None]


def find_qemu(arch: str) -> str:
    if found := shutil.which(f"qemu-{arch}") or shutil.which(f"qemu-{arch}-static"):
        return found
    raise ValueError(
        f"qemu-{arch} is not installed. On Debian or Ubuntu: apt-get install qemu-user. "
        "On Fedora: dnf install qemu-user."
    )


def ask(command: list[str]) -> Cpu | None:
    """None if this QEMU refuses the model, or Python cannot run on it."""
    try:
        result = subprocess.run(
            [*command, sys.executable, "-P", "-c", _ASK],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PATIENCE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return None
    return None if result.returncode else hal.parse(result.stdout)


def emulation_of(cpu: Cpu, qemu: str, probe: Probe = ask) -> Emulation:
    """The one that has least of what the machine lacks, and then most of what it has."""
    models = [_x86_model(cpu, qemu)] if cpu.arch == "x86_64" else _arm_models(cpu)
    commands = ([qemu, "-cpu", model] for model in models)
    found = [Emulation(command, given) for command in commands if (given := probe(command))]
    if not found:
        raise ValueError(f"{qemu} cannot run this Python as that machine; perhaps Python itself needs more")
    return min(
        found, key=lambda each: (len(each.cpu.features - cpu.features), len(cpu.features - each.cpu.features))
    )


def _x86_model(cpu: Cpu, qemu: str) -> str:
    """`check=off` drops in silence what QEMU cannot emulate."""
    listing = subprocess.run([qemu, "-cpu", "help"], capture_output=True, errors="replace").stdout
    words = listing.partition("Recognized CPUID flags:")[2].split()
    named = {word: name for word in words if (name := lookup(word)) in X86}
    switches = [f"{word}={'on' if name in cpu.features else 'off'}" for word, name in named.items()]
    others = [word for name, word in X86_WORDS.items() if word in words and has_other(cpu, name)]
    companions = dict.fromkeys([*_WITH_SSE4_2 * cpu.has("sse4_2"), *_WITH_AVX * cpu.has("avx"), *others])
    # Libraries such as OpenBLAS also choose by these.
    identity = [f"vendor={cpu.vendor}"] * (
        len(cpu.vendor) == 12 and cpu.vendor.isascii() and cpu.vendor.isalnum()
    )
    if (numbers := family_and_model(cpu)) and max(numbers) < 256:
        identity.append("family={},model={}".format(*numbers))
    return ",".join(["qemu64", "check=off", *switches, *(f"{word}=on" for word in companions), *identity])


def _arm_models(cpu: Cpu) -> Iterator[str]:
    lengths = {"sve": cpu.sve_bits, "sme": cpu.sme_bits}
    options = [
        f"{name}-default-vector-length={bits // 8}" if bits else f"{name}=off"
        for name, bits in lengths.items()
        if bits or name not in cpu.features
    ]
    yield from _ARM_MODELS
    yield ",".join(["max", *options, *["sme_fa64=off"] * (cpu.has("sme") and not cpu.has("sme_fa64"))])
