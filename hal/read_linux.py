"""Reads /proc/cpuinfo and the output of lscpu, which share the kernel's words for features."""

import re
from collections import defaultdict
from itertools import islice, takewhile

from kernelpick.hal.arm import EXYNOS_M3, with_core_ids
from kernelpick.hal.features import lookup, table_for
from kernelpick.hal.model import NOT_ON_ALL_CORES, Cpu
from kernelpick.hal.sysfs import to_number
from kernelpick.hal.words import arch_named, features_named

_Fields = dict[str, list[str]]

_FLAG_KEYS = ("flags", "Flags", "Features", "features")
_CACHE_KEYS = {f"{name}{end}": name.lower() for name in ("L1d", "L1i", "L2", "L3") for end in ("", " cache")}
_NAME_KEYS = ("Hardware", "model name", "Model name", "cpu", "Processor")
_WHOLE_LISTING_KEYS = ("cpuid level", "BogoMIPS", "CPU implementer", "Byte Order")
_KEYS = (
    *(*_FLAG_KEYS, *_CACHE_KEYS, *_NAME_KEYS, *_WHOLE_LISTING_KEYS),
    *("processor", "vendor_id", "CPU part", "isa", "Model"),
    *("Architecture", "Vendor ID", "CPU(s)", "Thread(s) per core", "Core(s) per socket", "Socket(s)"),
)
_FIELD = re.compile(rf"\n([ \t]*+)({'|'.join(map(re.escape, _KEYS))})[ \t]*+:([^\n]*+)")
_WRAPPED_LINE = re.compile(r"\n([ \t]*+)([a-z0-9_][a-z0-9_ \t]*+)(?=\n|\Z)")
_ANY_FIELD = re.compile(r"\n[ \t]*+\w[\w ()-]{0,40}+[ \t]*+:")
_WORDS = re.compile(r"[\w\s-]*+", re.ASCII)
_CACHE_SIZE = re.compile(r"(\d{1,9})(?:([KM])|(\.\d{1,2})? ([KMG])iB \((\d{1,5}) instances?\))")
_MOST_FIELDS = 200_000  # Linux supports 8,192 CPUs
_WIDEST_MARGIN = 250
_PROSE = {"a", "and", "but", "does", "has", "have", "i", "is", "it", "no", "not", "or", "the", "this", "with"}
_LONGEST_LIST = 20_000  # characters; the longest real ones have about 2,000

# The first match decides.
_ARCHES_BY_WORD = {
    "aarch64": {"asimd"},
    "arm": {"swp", "half", "thumb", "vfp", "neon"},
    "loongarch64": {"cpucfg"},
    "s390x": {"zarch"},
    "x86_64": {"lm"},
    "i686": {"fpu", "sse", "sse2"},
}
# On x86 the kernel prints these after every feature that we know.
_CLOSING_WORDS = {"flush_l1d", "arch_capabilities"}


def _continuing_last_field(field: re.Match[str], lines: list[re.Match[str]]) -> list[re.Match[str]]:
    """What follows a dump may be prose, so it takes a hanging indent or an even right margin to go on."""
    hanging = list(takewhile(lambda line: len(line[1]) > len(field[1]), lines))
    lines = list(takewhile(lambda line: _PROSE.isdisjoint(line[2].split()), lines))
    if hanging or not lines:
        return hanging
    widths = [len(line[0].rstrip()) for line in (field, *lines)]
    margin = max(widths)
    # A line is full if the next word would not have fitted. The first may hold a tab.
    full = (width + 8 + len(line[2].split()[0]) >= margin for width, line in zip(widths, lines, strict=False))
    count = len(list(takewhile(bool, full))) if margin <= _WIDEST_MARGIN else 0
    if count > 1:
        return lines[:count]
    if count and any(map(lookup, lines[0][2].split())):
        raise ValueError(
            f"cannot tell whether the flags go on in the line {lines[0][2][:40]!r}: "
            "indent it if they do, or put an empty line before it"
        )
    return []


def _unwrap(text: str, field: re.Match[str]) -> tuple[str, int]:
    """A list of flags with the lines that it was wrapped onto, and where it ends."""
    lines, end = [], field.end()
    while line := _WRAPPED_LINE.match(text, end):
        lines.append(line)
        end = line.end()
        if end - field.end() > _LONGEST_LIST:
            break
    if not _ANY_FIELD.match(text, end):
        lines = _continuing_last_field(field, lines)
    joined = field[3].strip()
    for line in lines:
        # lscpu breaks lines inside words too, and "fma" with "4" is not "fma".
        straddling = joined[-64:].rpartition(" ")[2] + line[2].split()[0]
        joined += ("" if lookup(straddling) or straddling in ("lm", "lahf_lm") else " ") + line[2].strip()
    return joined, lines[-1].end() if lines else field.end()


def _arch_of(words: set[str]) -> str | None:
    return next((arch for arch, signs in _ARCHES_BY_WORD.items() if not signs.isdisjoint(words)), None)


def _first(fields: _Fields, *keys: str) -> str:
    return next((fields[key][0] for key in keys if key in fields), "")


def _arch_without_flags(fields: _Fields) -> str | None:
    if "Architecture" in fields and "CPU(s)" in fields:
        return arch_named(_first(fields, "Architecture"))
    if _first(fields, "cpu").startswith(("POWER", "PPC")):
        return "ppc64le"  # the file does not give the byte order, and this is the usual one
    return {"rv64": "riscv64", "rv32": "riscv32"}.get(_first(fields, "isa")[:4])


def _caches(fields: _Fields) -> dict[str, int]:
    """lscpu gave one instance's size as "32K", and now gives a rounded total and a count."""
    threads, cores, sockets, cpus = (
        to_number(_first(fields, key))
        for key in ("Thread(s) per core", "Core(s) per socket", "Socket(s)", "CPU(s)")
    )
    if len(set(fields.get("Model name", []))) > 1 or threads * cores * sockets not in (0, cpus):
        return {}  # a total over unlike cores gives the size of none
    sizes = {}
    for key, name in _CACHE_KEYS.items():
        if match := _CACHE_SIZE.fullmatch(_first(fields, key)):
            whole, old_unit, fraction, unit, instances = match.groups("")
            total = float(whole + fraction) * 1024 ** " KMG".index(old_unit or unit)
            size = total / (to_number(instances) or 1)
            if size % 1024 == 0:
                sizes[name] = int(size)
    return sizes


def _core_ids(fields: _Fields) -> list[tuple[int, int]]:
    pairs = zip(fields.get("CPU implementer", []), fields.get("CPU part", []), strict=False)
    ids = [(to_number(implementer, 16), to_number(part, 16)) for implementer, part in pairs]
    return ids + [EXYNOS_M3 for name in fields.get("Model name", []) if name.lower() == "exynos-m3"]


def _decode(fields: _Fields) -> Cpu | None:
    lists = list(dict.fromkeys(value for key in _FLAG_KEYS for value in fields.get(key, [])))
    if len(lists) > 64 or any(len(flags) > _LONGEST_LIST for flags in lists):
        raise ValueError("the dump is damaged: its lists of flags are too long or too many")
    word_sets = [set(flags.split()) for flags in lists]
    arches = {_arch_of(words) for words in word_sets}
    if len(arches) > 1 and None not in arches:
        raise ValueError("the dump mixes architectures; give each machine a file of its own")
    arch = next(filter(None, arches), None) or _arch_without_flags(fields)
    if arch is None and not fields.keys() & {"processor", "vendor_id", "BogoMIPS", "Byte Order"}:
        return None
    if arch is None or (table_for(arch) and (not arches or None in arches)):
        raise ValueError(
            "the dump is cut short or damaged: a line of flags or features is missing or incomplete"
        )
    if not all(map(_WORDS.fullmatch, lists)):
        raise ValueError("the dump is damaged: its flags hold something other than plain words")

    named = [features_named(arch, words) for words in word_sets] or [set()]
    everywhere = set.intersection(*named)
    count = to_number(_first(fields, "CPU(s)")) or len(fields.get("processor", []))
    board = _first(fields, "Model") if "CPU part" in fields else ""  # to lscpu, "Model" is a number
    cpu = Cpu(
        arch,
        everywhere,
        unusable=dict.fromkeys(set.union(*named) - everywhere, NOT_ON_ALL_CORES),
        vendor=_first(fields, "vendor_id", "Vendor ID"),
        name=board
        or " + ".join(islice(dict.fromkeys(fields.get("Model name", [])), 4))
        or _first(fields, *_NAME_KEYS),
        caches=_caches(fields),
        cores={"unknown": count},
        raw={"flags": " ".join(lists[0].split())} if lists else {},
    )
    return with_core_ids(cpu, _core_ids(fields))


def read_linux(text: str) -> Cpu | None:
    if ":" not in text:
        return None
    fields: _Fields = defaultdict(list)
    flags, flags_end, last_processor = "", 0, 0
    for count, field in enumerate(_FIELD.finditer(text)):
        key, value = field[2], field[3].strip()
        if key in _FLAG_KEYS:
            value, flags_end = _unwrap(text, field)
            flags = value
        elif key == "processor":
            last_processor = field.start()
        fields[key].append(value)
        if count > _MOST_FIELDS or len(flags) > _LONGEST_LIST:
            raise ValueError("the dump is damaged: it is longer than any machine's")
    cpu = _decode(fields)
    if cpu and 0 < flags_end <= last_processor:
        raise ValueError("the dump is cut short: its last processor has no flags")
    # A line picked out with grep may well end the text, and so may an old lscpu's, after the caches.
    has_more = fields.keys() & _WHOLE_LISTING_KEYS and not fields.keys() & _CACHE_KEYS
    if cpu and flags_end == len(text) and has_more and _CLOSING_WORDS.isdisjoint(flags.split()):
        raise ValueError(
            "the dump is cut short inside its flags; if that line is whole, end it with a newline"
        )
    return cpu


def read_lscpu_json(entries: object) -> Cpu:
    fields: _Fields = defaultdict(list)
    pending = [entries]
    while pending:
        match pending.pop():
            case list(children):
                pending += reversed(children)
            case {"field": str(key), "data": str() | None as value, **rest}:
                fields[key.removesuffix(":")].append(value or "")
                pending.append(rest.get("children", []))
            case _:
                raise ValueError("lscpu's JSON is damaged: expected entries with 'field' and 'data'")
    if cpu := _decode(fields):
        return cpu
    raise ValueError("lscpu's JSON has no 'Flags'; if it is in another language, run `LC_ALL=C lscpu -J`")
