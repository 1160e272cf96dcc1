"""The feature table: what each feature is called, where it is reported, and what it needs."""

from __future__ import annotations

TYPE_CHECKING = False  # importing typing would take longer than detecting the CPU
if TYPE_CHECKING:
    from collections.abc import Iterable

# A feature comes after those that it needs, and needs what compilers assume when it is switched on.
# "flag" is the compiler's name for it, where GCC 12 and Clang both have one.
# "bit" is leaf.subleaf.register.bit, with the leaf in hexadecimal; "v2" means a low byte of 2 or more.
# "state" is what the OS must have enabled in XCR0.
_X86 = """
name                bit               state flag               needs                 aliases
mmx                 1.0.edx.23        -     mmx                -                     -
sse                 1.0.edx.25        -     sse                -                     sse1
sse2                1.0.edx.26        -     sse2               sse                   -
sse3                1.0.ecx.0         -     sse3               sse2                  pni
ssse3               1.0.ecx.9         -     ssse3              sse3                  supplementalsse3
sse4_1              1.0.ecx.19        -     sse4.1             ssse3                 sse41
sse4_2              1.0.ecx.20        -     sse4.2             sse4_1                sse42
sse4a               80000001.0.ecx.6  -     sse4a              sse3                  -
popcnt              1.0.ecx.23        -     popcnt             -                     -
lzcnt               80000001.0.ecx.5  -     lzcnt              -                     abm
bmi1                7.0.ebx.3         -     bmi                -                     bmi
bmi2                7.0.ebx.8         -     bmi2               -                     -
adx                 7.0.ebx.19        -     adx                -                     -
movbe               1.0.ecx.22        -     movbe              -                     -
cx16                1.0.ecx.13        -     cx16               -                     cmpxchg16b
rdrand              1.0.ecx.30        -     rdrnd              -                     rdrnd
rdseed              7.0.ebx.18        -     rdseed             -                     -
aes                 1.0.ecx.25        -     aes                sse2                  aesni
pclmulqdq           1.0.ecx.1         -     pclmul             sse2                  pclmul,clmul
sha                 7.0.ebx.29        -     sha                sse2                  sha_ni
gfni                7.0.ecx.8         -     gfni               sse2                  -
avx                 1.0.ecx.28        ymm   avx                sse4_2                avx1,avx1_0
f16c                1.0.ecx.29        ymm   f16c               avx                   -
fma                 1.0.ecx.12        ymm   fma                avx                   fma3
fma4                80000001.0.ecx.16 ymm   fma4               avx,sse4a             -
xop                 80000001.0.ecx.11 ymm   xop                fma4                  -
avx2                7.0.ebx.5         ymm   avx2               avx                   avx2_0
vaes                7.0.ecx.9         ymm   vaes               avx2,aes              -
vpclmulqdq          7.0.ecx.10        ymm   vpclmulqdq         avx,pclmulqdq         -
sha512              7.1.eax.0         ymm   -                  avx2                  -
sm3                 7.1.eax.1         ymm   -                  avx                   -
sm4                 7.1.eax.2         ymm   -                  avx2                  -
avx_vnni            7.1.eax.4         ymm   avxvnni            avx2                  -
avx_vnni_int8       7.1.edx.4         ymm   -                  avx2                  -
avx_vnni_int16      7.1.edx.10        ymm   -                  avx2                  -
avx_ifma            7.1.eax.23        ymm   -                  avx2                  -
avx_ne_convert      7.1.edx.5         ymm   -                  avx2                  -
avx512f             7.0.ebx.16        zmm   avx512f            avx2,fma,f16c         avx512
avx512cd            7.0.ebx.28        zmm   avx512cd           avx512f               -
avx512er            7.0.ebx.27        zmm   -                  avx512f               -
avx512pf            7.0.ebx.26        zmm   -                  avx512f               -
avx512dq            7.0.ebx.17        zmm   avx512dq           avx512f               -
avx512bw            7.0.ebx.30        zmm   avx512bw           avx512f               -
avx512vl            7.0.ebx.31        zmm   avx512vl           avx512f               -
avx512_ifma         7.0.ebx.21        zmm   avx512ifma         avx512f               avx512ifma52
avx512_vbmi         7.0.ecx.1         zmm   avx512vbmi         avx512bw              -
avx512_vbmi2        7.0.ecx.6         zmm   avx512vbmi2        avx512bw,avx512vl     -
avx512_vnni         7.0.ecx.11        zmm   avx512vnni         avx512vl              -
avx512_bitalg       7.0.ecx.12        zmm   avx512bitalg       avx512bw,avx512vl     -
avx512_vpopcntdq    7.0.ecx.14        zmm   avx512vpopcntdq    avx512f               -
avx512_vp2intersect 7.0.edx.8         zmm   avx512vp2intersect avx512dq,avx512vl     -
avx512_bf16         7.1.eax.5         zmm   avx512bf16         avx512bw,avx512vl     -
avx512_fp16         7.0.edx.23        zmm   avx512fp16         avx512bw,avx512dq,avx512vl -
avx10_1             24.0.ebx.v1       zmm   -                  avx512cd,avx512dq,avx512_ifma,avx512_vbmi,avx512_vbmi2,avx512_vnni,avx512_bitalg,avx512_vpopcntdq,avx512_bf16,avx512_fp16 avx10
avx10_2             24.0.ebx.v2       zmm   -                  avx10_1               -
amx_tile            7.0.edx.24        tile  amx-tile           -                     amx
amx_int8            7.0.edx.25        tile  amx-int8           amx_tile              -
amx_bf16            7.0.edx.22        tile  amx-bf16           amx_tile              -
amx_fp16            7.1.eax.21        tile  -                  amx_tile              -
amx_complex         7.1.edx.8         tile  -                  amx_tile              -
amx_fp8             1e.1.eax.4        tile  -                  amx_tile              -
amx_tf32            1e.1.eax.6        tile  -                  amx_tile              -
amx_avx512          1e.1.eax.7        tile  -                  amx_tile,avx10_2      -
amx_movrs           1e.1.eax.8        tile  -                  amx_tile              -
apx_f               7.1.edx.21        apx   -                  -                     apx
"""  # noqa: E501

# "bit" is word.bit in Linux's HWCAP (1) and HWCAP2 (2). "windows" is for IsProcessorFeaturePresent.
# "macos" gives sysctl keys, newest first. SME has no flag because GCC 12 has none.
_ARM = """
name        bit  windows macos                        flag         needs            aliases
neon        1.1  29      AdvSIMD,neon                 -            -                asimd,advsimd
aes         1.3  30      FEAT_AES                     -            neon             -
pmull       1.4  30      FEAT_PMULL                   aes          aes              -
sha1        1.5  30      FEAT_SHA1                    -            neon             -
sha2        1.6  30      FEAT_SHA256                  sha2         sha1             sha256
sha512      1.21 65      FEAT_SHA512,armv8_2_sha512   -            sha2             -
sha3        1.17 64      FEAT_SHA3,armv8_2_sha3       sha3         sha512           -
sm3         1.18 -       -                            -            neon             -
sm4         1.19 -       -                            sm4          sm3              -
crc32       1.7  31      FEAT_CRC32,armv8_crc32       crc          -                crc
lse         1.8  34      FEAT_LSE,armv8_1_atomics     lse          -                atomics
lse2        1.25 62      FEAT_LSE2                    -            lse              uscat
rcpc        1.15 45      FEAT_LRCPC                   rcpc         -                lrcpc
rcpc2       1.26 -       FEAT_LRCPC2                  -            rcpc             ilrcpc,lrcpc2
mops        2.43 -       -                            -            -                -
mte         2.18 -       -                            -            -                -
cssc        2.34 -       FEAT_CSSC                    -            -                -
rdm         1.12 -       FEAT_RDM                     -            neon             asimdrdm,rdma
jscvt       1.13 44      FEAT_JSCVT                   -            neon             -
fcma        1.14 -       FEAT_FCMA,armv8_3_compnum    -            neon             -
frint       2.8  -       FEAT_FRINTTS                 -            neon             frintts
fp16        1.10 67      FEAT_FP16,neon_fp16          fp16         neon             asimdhp,neon_fp16
fhm         1.23 -       FEAT_FHM,armv8_2_fhm         fp16fml      fp16             asimdfhm,fp16fml
dotprod     1.20 43      FEAT_DotProd                 dotprod      neon             asimddp,neon_dotprod
i8mm        2.13 66      FEAT_I8MM                    i8mm         neon             neon_i8mm
bf16        2.14 68      FEAT_BF16                    bf16         neon             asimdbf16,neon_bf16
ebf16       2.32 69      FEAT_EBF16                   -            bf16             -
sve         1.22 46      -                            sve          neon             sve1
sve_i8mm    2.9  57      -                            -            sve              -
sve_bf16    2.12 52      -                            -            sve              -
sve_ebf16   2.33 53      -                            -            sve_bf16         -
sve_f32mm   2.10 58      -                            f32mm        sve              f32mm
sve_f64mm   2.11 59      -                            f64mm        sve              f64mm
sve2        2.1  47      -                            sve2         sve              -
sve_aes     2.2  49      -                            -            sve2,aes         sve2_aes
sve_pmull   2.3  50      -                            sve2-aes     sve_aes,pmull    sve_pmull128
sve_bitperm 2.4  51      -                            sve2-bitperm sve2             sve2_bitperm
sve_sha3    2.5  55      -                            sve2-sha3    sve2,sha3        sve2_sha3
sve_sm4     2.6  56      -                            sve2-sm4     sve2,sm4         sve2_sm4
sve_b16b16  2.45 54      -                            -            sve2             -
sve2p1      2.36 48      -                            -            sve2             sve2_1
sve2p2      1.41 -       -                            -            sve2p1           sve2_2
sme         2.23 70      FEAT_SME                     -            neon             sme1
sme_f32f32  2.29 -       SME_F32F32                   -            sme              -
sme_f16f32  2.27 -       SME_F16F32                   -            sme              -
sme_b16f32  2.28 -       SME_B16F32                   -            sme              -
sme_i8i32   2.26 -       SME_I8I32                    -            sme              -
sme_i16i64  2.24 86      FEAT_SME_I16I64              -            sme              -
sme_f64f64  2.25 85      FEAT_SME_F64F64              -            sme              -
sme_fa64    2.30 88      -                            -            sme,sve2         -
sme2        2.37 71      FEAT_SME2                    -            sme              -
sme_i16i32  2.39 -       SME_I16I32                   -            sme2             -
sme_bi32i32 2.40 -       SME_BI32I32                  -            sme2             -
sme_b16b16  2.41 84      FEAT_SME_B16B16              -            sme2             -
sme_f16f16  2.42 83      FEAT_SME_F16F16              -            sme2             -
sme_lutv2   2.57 87      -                            -            sme2             -
sme_f8f16   2.58 82      -                            -            sme2             -
sme_f8f32   2.59 81      -                            -            sme2             -
sme_sf8fma  2.60 80      -                            -            sme2             ssve_fp8fma
sme_sf8dp4  2.61 79      -                            -            sme2             ssve_fp8dot4
sme_sf8dp2  2.62 78      -                            -            sme2             ssve_fp8dot2
sme2p1      2.38 72      FEAT_SME2p1                  -            sme2             sme2_1
sme2p2      1.42 73      -                            -            sme2p1           sme2_2
"""

_WASM = """
name    flag    aliases
simd128 simd128 wasm_simd128
"""


class Feature:
    """One line of a table. A column that the table lacks, or that holds "-", is empty."""

    def __init__(self, cells: dict[str, str]) -> None:
        self.name = cells["name"]
        self.bit = cells.get("bit", "")
        self.state = cells.get("state", "")
        self.windows = cells.get("windows", "")
        self.flag = cells.get("flag", "")
        self.macos = cells["macos"].split(",") if "macos" in cells else []
        self.needs = cells["needs"].split(",") if "needs" in cells else []
        self.aliases = cells["aliases"].split(",") if "aliases" in cells else []


def _read_table(text: str) -> dict[str, Feature]:
    columns, *rows = (line.split() for line in text.strip().splitlines())
    return {
        row[0]: Feature({column: cell for column, cell in zip(columns, row, strict=True) if cell != "-"})
        for row in rows
    }


X86 = _read_table(_X86)
ARM = _read_table(_ARM)
WASM = _read_table(_WASM)
_TABLES = {"x86_64": X86, "i686": X86, "aarch64": ARM, "arm": ARM, "wasm32": WASM}
_names_by_spelling: dict[str, str] = {}

# The levels of the x86-64 psABI, each with all that it has. Every CPU with SSE4.2 has v2's LAHF too.
_V1 = ("mmx", "sse", "sse2")
_V2 = (*_V1, "sse3", "ssse3", "sse4_1", "sse4_2", "popcnt", "cx16")
_V3 = (*_V2, "avx", "avx2", "fma", "f16c", "bmi1", "bmi2", "lzcnt", "movbe")
_V4 = (*_V3, "avx512f", "avx512cd", "avx512dq", "avx512bw", "avx512vl")
LEVELS = {"x86-64-v1": _V1, "x86-64-v2": _V2, "x86-64-v3": _V3, "x86-64-v4": _V4}


def table_for(arch: str) -> dict[str, Feature]:
    return _TABLES.get(arch, {})


def _spelling(name: str) -> str:
    """Drops case and separators, except between digits: AVX1.0 is not AVX10."""
    spelling = ""
    for part in name.lower().replace("-", " ").replace(".", " ").replace("_", " ").split():
        spelling += f"_{part}" if spelling[-1:].isdigit() and part[0].isdigit() else part
    return spelling.removeprefix("feat")


def lookup(name: str) -> str | None:
    """The table's name for any spelling of a feature, or None."""
    if name in X86 or name in ARM or name in WASM:
        return name
    if not _names_by_spelling:
        rows = [*X86.values(), *ARM.values(), *WASM.values()]
        _names_by_spelling.update({_spelling(a): row.name for row in rows for a in (row.name, *row.aliases)})
    return _names_by_spelling.get(_spelling(name)) if len(name) <= 64 else None


def canonical(name: str) -> str:
    """The table's name for a feature of any architecture, given in any case or by an alias."""
    if not isinstance(name, str):
        raise TypeError(f"a feature's name must be a string, not {type(name).__name__}")
    if found := lookup(name):
        return found
    if name.lower().replace("_", "-") in LEVELS:
        raise ValueError(f"{name!r} is a level, and only single features can be named here")

    from difflib import get_close_matches

    nearest = get_close_matches(_spelling(name[:64]), _names_by_spelling, n=1, cutoff=0.75)
    hint = f"; the nearest is {_names_by_spelling[nearest[0]]!r}" if nearest else ""
    raise ValueError(f"unknown CPU feature {name[:64]!r}{hint}")


def feature_or_level(name: str) -> str:
    """As `canonical`, but a level's name is taken too, with hyphens or underscores."""
    if isinstance(name, str) and (level := name.lower().replace("_", "-")).startswith("x86-64-v"):
        if level not in LEVELS:
            raise ValueError(f"unknown level {name[:64]!r}; there are x86-64-v1 to x86-64-v4")
        return level
    return canonical(name)


def is_among(name: str, arch: str, features: frozenset[str]) -> bool:
    """For a canonical feature or level."""
    return arch == "x86_64" and features.issuperset(LEVELS[name]) if name in LEVELS else name in features


def with_prerequisites(arch: str, names: Iterable[str]) -> frozenset[str]:
    """A level stands for its features."""
    found = {feature for name in names for feature in LEVELS.get(name, [name])}
    for feature in reversed(table_for(arch).values()):
        if feature.name in found:
            found.update(feature.needs)
    return frozenset(found)


def without(features: frozenset[str], hidden: Iterable[str]) -> frozenset[str]:
    """Drops the hidden canonical names, and every feature that depends on one of them."""
    named = set(hidden)
    remaining = features - named
    for table, other in ((X86, ARM), (ARM, X86)):
        # Both tables have "aes", and hiding "neon" must not take it from an x86 CPU.
        if features <= other.keys():
            continue
        gone = named & table.keys()
        for feature in table.values():
            if not gone.isdisjoint(feature.needs):
                gone.add(feature.name)
        remaining -= gone
    return remaining
