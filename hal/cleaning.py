"""Undoes what editors, terminals, mail and chat do to a dump on its way here."""

import codecs
import re

SIZE_LIMIT = 32 << 20
_MOST_LINES = 2_000_000  # more than fit within the limit, in any format that is read

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_REPLACEMENTS = {
    "\r\r\n": "\n",
    "\r\n": "\n",
    "\r": "\n",
    **dict.fromkeys("\xa0\u2002\u2003\u2007\u2009\u202f\u3000", " "),
    **dict.fromkeys("`\ufeff\u200b\x1a", ""),
}
# Here and in the readers, repeats are possessive: nothing backtracks, so the time is linear.
_TERMINAL_CODES = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\n]*+(?:\x07|\x1b\\)?|\(B)")
_CODE_TAGS = re.compile(r"</?(?:pre|code)\b[^<>\n]{0,200}+>|\[/?code\]", re.IGNORECASE)
_QUOTE_MARKS = re.compile(r"\n(?:[ \t]*+>)++")


def _decode(data: bytes) -> str:
    encoding = next((name for mark, name in _MARKS.items() if data.startswith(mark)), "utf-8")
    if encoding == "utf-8":
        # Without a mark, UTF-16 shows in the zero half of every ASCII character.
        even, odd = data[0:256:2], data[1:256:2]
        if odd.count(0) > len(odd) / 2:
            encoding = "utf-16-le"
        elif even.count(0) > len(even) / 2:
            encoding = "utf-16-be"
    try:
        return data.decode(encoding)
    except UnicodeDecodeError:
        return data.decode("latin-1") if encoding == "utf-8" else data.decode(encoding, "replace")


def clean(dump: str | bytes) -> str:
    """Plain text in which every line, the first too, follows a newline. Indentation is kept."""
    if len(dump) > SIZE_LIMIT or (isinstance(dump, str) and len(dump.encode(errors="replace")) > SIZE_LIMIT):
        raise ValueError(f"the dump is over the limit of {SIZE_LIMIT >> 20} MiB")
    text = _decode(dump) if isinstance(dump, bytes) else dump
    if "\0" in text.rstrip("\0") or (text and not text.rstrip("\0")):
        raise ValueError("the dump is binary data, not text; if it is compressed, unpack it first")
    text = "\n" + text.rstrip("\0")
    for old, new in _REPLACEMENTS.items():
        text = text.replace(old, new)
    if text.strip().count("\n") > _MOST_LINES:
        raise ValueError(f"this is not a CPU dump: it has over {_MOST_LINES:,} lines")
    return _QUOTE_MARKS.sub("\n", _CODE_TAGS.sub("\n", _TERMINAL_CODES.sub("", text)))
