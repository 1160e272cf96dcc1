"""Describes this machine, from the native probe and the system's files."""

from __future__ import annotations

import os
import sys

from kernelpick import _native
from kernelpick.hal import cgroups, sysfs
from kernelpick.hal.model import Cpu

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

# Decoders are imported where they are used, so that each platform loads only its own.


def _decode_x86(probed: Mapping[str, Any]) -> Cpu:
    from kernelpick.hal import x86

    words, sysctl = probed["words"], probed["sysctl"]
    # XCR0 shows the tile registers even if the OS would refuse them to this process.
    xcr0 = words["xcr0"] & ~(x86.STATE_MASKS["tile"] & ~words.get("xcomp_supported", 0))
    if sysctl:
        from kernelpick.hal import macos

        # macOS keeps AVX-512 out of XCR0 until a thread first uses it.
        xcr0 &= ~x86.AVX512_STATE
        if macos.keeps_avx512(sysctl) and sysctl.get("hw.optional.avx512f") == "1":
            xcr0 |= x86.AVX512_STATE
    cpu = x86.decode_cpuid({(leaf, subleaf): rest for leaf, subleaf, *rest in probed["cpuid"]}, xcr0)
    cpu = cpu._replace(arch=probed["arch"])  # a 32-bit process cannot run 64-bit code
    return macos.with_topology(cpu, sysctl) if sysctl else cpu


def _decode_aarch64(probed: Mapping[str, Any], root: str) -> Cpu:
    from kernelpick.hal import arm

    words = probed["words"]
    if "hwcap" in words:
        cpu = arm.decode_hwcaps(
            words["hwcap"], words["hwcap2"], words.get("sve_bytes"), words.get("sme_bytes")
        )
        return arm.with_core_ids(cpu, sysfs.core_ids(root))
    if probed["processor_features"]:
        return arm.decode_windows(probed["processor_features"])

    from kernelpick.hal import macos

    return macos.decode_apple_silicon(probed["sysctl"])


def _ask_py_cpuinfo() -> Cpu:
    import platform

    from kernelpick.hal.dumps.py_cpuinfo import ask_py_cpuinfo
    from kernelpick.hal.words import arch_named

    try:
        return ask_py_cpuinfo()
    except ValueError:
        return Cpu(arch_named(platform.machine()))  # claiming no feature is always safe


def _topology(cpu: Cpu, probed: Mapping[str, Any], root: str) -> dict[str, Mapping[str, int]]:
    if classes := probed.get("efficiency_classes"):  # from Windows, where a higher class is faster
        # Of three classes, the middle one is Arm's second kind of big core, but Intel's efficiency core.
        least_fast = min(min(classes) + 1, max(classes)) if cpu.arch == "aarch64" else max(classes)
        slow = sum(each < least_fast for each in classes)
        cores = {"performance": len(classes) - slow, "efficiency": slow}
        return {"cores": cores, "caches": {**cpu.caches, **probed["caches"]}}
    kinds = sysfs.cpus_by_kind(root, cpu.arch)
    if online := kinds["performance"] + kinds["efficiency"]:
        cores = {kind: len(cpus) for kind, cpus in kinds.items()}
        return {"cores": cores, "caches": {**cpu.caches, **sysfs.cache_sizes(root, online[0])}}
    return {"cores": cpu.cores or {"unknown": os.cpu_count() or 1}}


def describe(probed: Mapping[str, Any] | None, affinity: int | None, root: str = "") -> Cpu:
    """`affinity` counts the process's CPUs, if the probe does not. `root` holds /sys and /proc."""
    if probed is None:
        cpu, probed = _ask_py_cpuinfo(), {}
    elif probed["arch"] == "wasm32":
        cpu = Cpu("wasm32", probed["words"])
    else:
        cpu = _decode_aarch64(probed, root) if probed["arch"] == "aarch64" else _decode_x86(probed)
    words = probed.get("words", {})
    topology = _topology(cpu, probed, root)
    allowed = words.get("affinity") or affinity or sum(topology["cores"].values())
    quota = cgroups.quota_in_cores(root)
    limits = {"affinity": allowed} | ({"quota": quota} if quota else {})
    return cpu._replace(
        **topology,
        usable_cores=min(limits.values()),
        raw={**cpu._raw, **{name: hex(word) for name, word in {**words, **limits}.items()}},
    )


def detect() -> Cpu:
    if sys.platform == "darwin":
        from kernelpick.hal import macos

        probed = _native.probe(macos.NUMBER_KEYS, macos.TEXT_KEYS)
    else:
        probed = _native.probe()
    try:
        affinity = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    except OSError:
        affinity = None
    return describe(probed, affinity)
