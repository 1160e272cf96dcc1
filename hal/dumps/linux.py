"""Reads /proc/cpuinfo and the output of lscpu, which share the kernel's words for features."""

import re
from collections import defaultdict
from itertools import islice, takewhile

from kernelpick.hal.arm import EXYNOS_M3, with_core_ids
from kernelpick.hal.dumps import lscpu
from kernelpick.hal.dumps.languages import check_not_translated
from kernelpick.hal.features import X86, lookup, table_for
from kernelpick.hal.model import NOT_ON_ALL_CORES, Cpu, not_listed
from kernelpick.hal.sysfs import to_number
from kernelpick.hal.words import HIDDEN_BY_LINUX, arch_named, arch_of, check_not_emulated, features_named

_Fields = dict[str, list[str]]

_FLAG_KEYS = ("flags", "Flags", "Features", "features")
_NAME_KEYS = ("Hardware", "model name", "Model name", "cpu", "cpu model", "Processor")
_WHOLE_LISTING_KEYS = ("cpuid level", "BogoMIPS", "CPU implementer", "Byte Order")
# For a cpuinfo with no flags: the architecture, a key, and how its value begins. The first match decides.
_ARCHES_BY_FIELD = [
    ("ppc64le", "cpu", "POWER|PPC"),  # the file does not give the byte order, and this is the usual one
    ("ppc", "timebase", ""),
    ("riscv64", "isa", "rv64"),
    ("riscv32", "isa", "rv32"),
    ("mips64", "isa", r".*mips(3\b|64)"),
    ("mips", "isa", "mips"),
    ("mips", "tlb_entries", ""),
    ("alpha", "cpu", "Alpha"),
    ("parisc", "cpu family", "PA-RISC"),
    ("sparc64", "type", "sun4[uv]"),
]
_KEYS = (
    *(*_FLAG_KEYS, *_NAME_KEYS, *_WHOLE_LISTING_KEYS, *lscpu.CACHE_KEYS, *lscpu.COUNT_KEYS),
    *dict.fromkeys(key for _, key, _ in _ARCHES_BY_FIELD),
    *("processor", "vendor_id", "CPU part", "Model", "Architecture", "Vendor ID"),
    *("CPU family", "model", "uarch"),
)
_FIELD = re.compile(rf"\n([ \t]*+)({'|'.join(map(re.escape, _KEYS))})[ \t]*+:([^\n]*+)")
_WRAPPED_LINE = re.compile(r"\n([ \t]*+)([a-z0-9_][a-z0-9_ \t]*+)(?=\n|\Z)")
_ANY_FIELD = re.compile(r"\n[ \t]*+\w[\w ()-]{0,40}+[ \t]*+:")
_WORDS = re.compile(r"[\w\s-]*+", re.ASCII)
_MOST_FIELDS = 200_000  # Linux supports 8,192 CPUs
_WIDEST_MARGIN = 250
_PROSE = {"a", "and", "but", "does", "has", "have", "i", "is", "it", "no", "not", "or", "the", "this", "with"}
_LONGEST_LIST = 20_000  # characters; the longest real ones have about 2,000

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


def _first(fields: _Fields, *keys: str) -> str:
    return next((fields[key][0] for key in keys if key in fields), "")


def _arch_without_flags(fields: _Fields) -> str | None:
    if "Architecture" in fields and "CPU(s)" in fields:
        return arch_named(_first(fields, "Architecture"))
    matches = (
        arch for arch, key, start in _ARCHES_BY_FIELD if key in fields and re.match(start, fields[key][0])
    )
    return next(matches, None)


def _core_ids(fields: _Fields) -> list[tuple[int, int]]:
    pairs = zip(fields.get("CPU implementer", []), fields.get("CPU part", []), strict=False)
    ids = [(to_number(implementer, 16), to_number(part, 16)) for implementer, part in pairs]
    return ids + [EXYNOS_M3 for name in fields.get("Model name", []) if name.lower() == "exynos-m3"]


def _identity(fields: _Fields, arch: str) -> dict[str, str]:
    x86 = {"family": _first(fields, "cpu family", "CPU family"), "model": _first(fields, "model", "Model")}
    found = x86 if table_for(arch) is X86 else {"uarch": _first(fields, "uarch")}
    return {key: text[:64] for key, text in found.items() if text}


def _decode(fields: _Fields, text: str) -> Cpu | None:
    lists = list(dict.fromkeys(value for key in _FLAG_KEYS for value in fields.get(key, [])))
    if len(lists) > 64 or any(len(flags) > _LONGEST_LIST for flags in lists):
        raise ValueError("the dump is damaged: its lists of flags are too long or too many")
    word_sets = [set(flags.split()) for flags in lists]
    arches = {arch_of(words) for words in word_sets}
    if len(arches) > 1 and None not in arches:
        raise ValueError("the dump mixes architectures; give each machine a file of its own")
    arch = next(filter(None, arches), None) or _arch_without_flags(fields)
    if not any(arches) and (arch is None or table_for(arch)):
        check_not_translated(text)
    if arch is None and not fields.keys() & {"processor", "vendor_id", "BogoMIPS", "Byte Order"}:
        return None
    if not lists and (arch is None or table_for(arch)):
        other_cause = "an lscpu too old to print them" if arch else "an architecture that is not known here"
        raise ValueError(f"the dump has no flags or features: it is cut short, or from {other_cause}")
    if arch is None or (table_for(arch) and None in arches):
        raise ValueError("the dump is cut short or damaged: a line of flags or features is incomplete")
    check_not_emulated(arch_named(_first(fields, "Architecture")), set(_first(fields, "Flags").split()))
    if table_for(arch) and not all(map(_WORDS.fullmatch, lists)):
        raise ValueError("the dump is damaged: its flags hold something other than plain words")

    named = [features_named(arch, words) for words in word_sets] or [set()]
    everywhere = set.intersection(*named)
    anywhere = set.union(*named)
    hidden = not_listed(arch, anywhere, HIDDEN_BY_LINUX) if table_for(arch) is X86 else {}
    firsts = {key: values[0] for key, values in fields.items()}
    board = _first(fields, "Model") if "CPU part" in fields else ""  # to lscpu, "Model" is a number
    cpu = Cpu(
        arch,
        everywhere,
        unusable=hidden | dict.fromkeys(anywhere - everywhere, NOT_ON_ALL_CORES),
        vendor=_first(fields, "vendor_id", "Vendor ID"),
        name=board
        or " + ".join(islice(dict.fromkeys(fields.get("Model name", [])), 4))
        or _first(fields, *_NAME_KEYS),
        caches=lscpu.cache_sizes(firsts, models=len(set(fields.get("Model name", [])))),
        cores={"unknown": lscpu.online_count(firsts) or len(fields.get("processor", []))},
        raw=_identity(fields, arch) | ({"flags": " ".join(lists[0].split())} if any(arches) else {}),
    )
    return with_core_ids(cpu, _core_ids(fields))


def read_linux(text: str) -> Cpu | None:
    if ":" not in text and "\uff1a" not in text:
        return None
    fields: _Fields = defaultdict(list)
    flags, flags_end, last_processor, are_flags_due, had_due_flags = "", 0, 0, False, False
    for count, field in enumerate(_FIELD.finditer(text)):
        key, value = field[2], field[3].strip()
        if key in _FLAG_KEYS:
            value, end = _unwrap(text, field)
        if count > _MOST_FIELDS or (key in _FLAG_KEYS and len(value) > _LONGEST_LIST):
            raise ValueError("the dump is damaged: it is longer than any machine's")
        if key in _FLAG_KEYS:
            # Other tools, such as lspci and inxi, have a field "Flags" too.
            if not are_flags_due and ((had_due_flags and key == "Flags") or not arch_of(set(value.split()))):
                continue
            if are_flags_due and not had_due_flags:
                had_due_flags = True
                fields.pop("Flags", None)
            flags, flags_end, are_flags_due = value, end, False
        elif key == "Architecture" and "CPU(s)" not in fields and not flags:
            fields.pop(key, None)  # an earlier one is another tool's, such as dpkg's
        elif key in ("processor", "Model name"):
            are_flags_due = True
            last_processor = field.start() if key == "processor" else last_processor
        fields[key].append(value)
    cpu = _decode(fields, text)
    if cpu and table_for(cpu.arch) and 0 < flags_end <= last_processor:
        raise ValueError("the dump is cut short: its last processor has no flags")
    # A line picked out with grep may well end the text, and so may an old lscpu's, after the caches.
    has_more = fields.keys() & _WHOLE_LISTING_KEYS and not fields.keys() & lscpu.CACHE_KEYS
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
                fields[key.rstrip(":\uff1a")].append(value or "")
                pending.append(rest.get("children", []))
            case _:
                raise ValueError("lscpu's JSON is damaged: expected entries with 'field' and 'data'")
    if cpu := _decode(
        fields, "".join(f"\n{key}: {values[0]}" for key, values in islice(fields.items(), 100))
    ):
        return cpu
    raise ValueError("lscpu's JSON has no 'Flags'; if it is in another language, run `LC_ALL=C lscpu -J`")
