"""Turns features into arguments for GCC and Clang."""

from kernelpick.hal.features import table_for

_X86_BASELINES = {"x86_64": ["-march=x86-64"], "i686": ["-m32", "-march=i686"]}


def flags_for(arch: str, features: frozenset[str]) -> list[str]:
    names = [row.flag for row in table_for(arch).values() if row.flag and row.name in features]
    if arch in _X86_BASELINES:
        if "sse4_2" in features and "popcnt" not in features:
            names.append("no-popcnt")  # -msse4.2 would switch it on
        return _X86_BASELINES[arch] + [f"-m{name}" for name in names]
    if arch == "aarch64":
        # GCC 12 offers the intrinsics of later extensions only from Armv8.2, which implies these three.
        is_8_2 = features >= {"crc32", "lse", "rdm"} and not features.isdisjoint({"fp16", "dotprod"})
        return ["+".join(["-march=armv8.2-a" if is_8_2 else "-march=armv8-a", *names])]
    return [f"-m{name}" for name in names] if arch == "wasm32" else []
