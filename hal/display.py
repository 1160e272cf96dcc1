"""A Cpu in words, and tables for notebooks."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from kernelpick.hal.features import table_for
from kernelpick.hal.identity import core_of, family_and_model
from kernelpick.hal.model import NOT_LISTED, Cpu
from kernelpick.hal.sysfs import to_number

# No colours, so that light and dark themes both show through.
_CELL = "text-align:left;vertical-align:top"
_TEXT = "color:inherit;background:none;padding:0;font-size:inherit;white-space:pre-wrap"


def _size(size: int) -> str:
    return f"{size / 2**20:g} MiB" if size >= 2**20 else f"{size / 2**10:g} KiB"


def _chip(cpu: Cpu) -> str:
    from kernelpick.hal.chips import nearest_chip

    nearest = nearest_chip(cpu)
    return (cpu.microarchitecture or "") + (f" (with the instructions of {nearest})" if nearest else "")


def _numbers(cpu: Cpu) -> str:
    if numbers := family_and_model(cpu):
        return "family {}, model {}".format(*numbers)
    return "implementer {:#04x}, part {:#05x}".format(*core) if (core := core_of(cpu)) else ""


def _limit(cpu: Cpu) -> str:
    """Only the machine itself, or a snapshot of it, can tell."""
    if "affinity" not in cpu._raw:
        return ""
    affinity, quota = (to_number(cpu._raw.get(name, ""), 16) for name in ("affinity", "quota"))
    limits = [f"affinity allows {affinity}"] * (affinity < sum(cpu.cores.values()))
    limits += [f"a cgroup's quota allows {quota}"] * (0 < quota < affinity)
    return f" ({', and '.join(limits) or 'no affinity or quota limits them'})"


def suggested_flags(cpu: Cpu) -> Iterator[tuple[str, str]]:
    """For the oldest GCC that kernelpick supports, and for the newest if that knows the chip better."""
    from kernelpick.hal.chips import flags_of

    oldest, newest = (" ".join(flags_of(cpu, gcc)) for gcc in ("12.2", "99"))
    if oldest:
        yield "Flags for GCC 12", oldest
    if newest != oldest:
        yield "For the latest GCC", newest


def summary(cpu: Cpu) -> Iterator[tuple[str, str]]:
    """What is known of a machine, as labelled lines."""
    rows = {
        "Name": cpu.name,
        "Vendor": cpu.vendor,
        "Architecture": cpu.arch,
        "Level": cpu.level or "",
        "Microarchitecture": _chip(cpu),
        "Identifies as": _numbers(cpu),
        "Logical cores": ", ".join(f"{n} {kind}".removesuffix(" unknown") for kind, n in cpu.cores.items()),
        "Usable cores": f"{cpu.usable_cores}{_limit(cpu)}" if cpu.cores else "",
        "Caches": ", ".join(f"{name.capitalize()} {_size(size)}" for name, size in cpu.caches.items()),
        "SVE length": f"{cpu.sve_bits} bits" if cpu.sve_bits else "",
        "SME length": f"{cpu.sme_bits} bits" if cpu.sme_bits else "",
        "Features": " ".join(name for name in table_for(cpu.arch) if name in cpu.features) or "none",
    }
    yield from ((label, value) for label, value in rows.items() if value)
    names_by_reason: dict[str, list[str]] = {}
    for name, reason in cpu._unusable.items():
        names_by_reason.setdefault(reason, []).append(name)
    unlisted = names_by_reason.pop(NOT_LISTED, [])
    yield from (("Not usable", f"{' '.join(names)} ({reason})") for reason, names in names_by_reason.items())
    if unlisted:
        yield "Not listed", " ".join(unlisted)


def html_table(
    rows: Iterable[Sequence[str]], caption: str = "", columns: Sequence[str] = (), styles: Sequence[str] = ()
) -> str:
    """All text is escaped. `styles` has CSS for each row."""
    title = f'<caption style="caption-side:top;color:inherit;{_CELL}">{_text(caption)}</caption>'
    head = f"<thead>{_row('th', columns)}</thead>"
    body = "".join(_row("td", *pair) for pair in zip_longest(rows, styles, fillvalue=""))
    return f"<table>{title if caption else ''}{head if columns else ''}<tbody>{body}</tbody></table>"


def _row(tag: str, cells: Sequence[str], style: str = "") -> str:
    inner = "".join(f'<{tag} style="{_CELL}">{_text(cell)}</{tag}>' for cell in cells)
    return f'<tr style="{style}">{inner}</tr>'


def _text(text: str) -> str:
    from html import escape

    # MathJax reads the parsed page, where no escape hides a "$" from it. But it skips <code>.
    visible = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    return f'<code style="{_TEXT}">{escape(visible)}</code>'
