"""Reads which CPU features a library's machine code uses, without loading it. Needs the extra `audit`."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needing_the_extra() -> Iterator[None]:
    """For a block that imports this package's modules, or reads a file: each architecture has its own."""
    try:
        yield
    except ImportError as error:
        raise ValueError(f"the extra 'audit' is not installed ({error})") from None
