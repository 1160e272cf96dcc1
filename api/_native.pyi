from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

local_options: ContextVar[tuple[Any, ...]]
open_traces: ContextVar[tuple[Any, ...] | None]

def probe(number_keys: Sequence[str] = (), text_keys: Sequence[str] = ()) -> dict[str, Any] | None: ...
def request_amx() -> bool: ...
def declarations() -> list[Declaration]: ...
def open_plugin(entry: int) -> list[Declaration]: ...
def round_weights(values: tuple[Any, ...], threads: int) -> bool: ...
def forget_plans() -> None: ...
def set_log_level(level: int) -> None: ...
def set_l2_bytes(size: int) -> None: ...

class Buffer:
    nbytes: int

class Layout:
    name: str
    def pack(self, values: tuple[Any, ...], threads: int, used: Declaration | None) -> Buffer: ...
    def unpack(
        self, buffer: Buffer, values: tuple[Any, ...], threads: int, used: Declaration | None
    ) -> None: ...

class Declaration:
    op: str
    name: str
    needs: str
    when: str
    prefer: str
    priority: int
    takes: str
    strided: int
    layout: Layout | None
    not_built: str
    runs: bool
    uses: str
    lends_tiles: bool

class Dispatcher:
    def __init__(self, name: str, parameters: tuple[Any, ...]) -> None: ...
    def __call__(self, /, *arguments: Any, **keywords: Any) -> np.ndarray[tuple[Any, ...], np.dtype[Any]]: ...
    def _bind(self, /, *arguments: Any, **keywords: Any) -> tuple[tuple[Any, ...], Any, Any]: ...
