"""Tables and JSON. Text from dumps and declarations is shown, never interpreted."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


def harmless(text: str) -> str:
    """`text` with escapes in place of control characters, and of what standard output cannot encode."""
    shown = "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)
    encoding = sys.stdout.encoding or "utf-8"
    return shown.encode(encoding, "backslashreplace").decode(encoding)


def print_table(
    rows: Iterable[Sequence[str]],
    *,
    headers: Sequence[str] = (),
    title: str = "",
    numbers: Sequence[int] = (),
) -> None:
    """`numbers` lists the columns that are set flush right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    cells = [[Text(harmless(cell)) for cell in row] for row in rows]
    table = Table(box=box.SIMPLE_HEAD, show_header=bool(headers), show_edge=False, pad_edge=False)
    for place, header in enumerate(headers or [""] * max(map(len, cells), default=0)):
        table.add_column(Text(header), justify="right" if place in numbers else "left", overflow="fold")
    for row in cells:
        table.add_row(*row)
    console = Console(width=None if sys.stdout.isatty() else 160)
    with console.capture() as captured:
        if title:
            console.print(Text(harmless(title), style="bold"))
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()), end="\n\n")


def progress_bar() -> "Progress":
    """On standard error, if that is a terminal. Redraw it by hand: a drawing thread would disturb timing."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    console = Console(stderr=True)
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        console=console,
        auto_refresh=False,
        transient=True,
        disable=not console.is_terminal,
    )


def print_json(data: object) -> None:
    print(json.dumps(data, indent=2, default=str))
