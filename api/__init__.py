"""Knows what a CPU can run, and picks the best C++ kernel for every call."""

from kernelpick import hal
from kernelpick.hal import cpu

__all__ = ["cpu", "hal"]
