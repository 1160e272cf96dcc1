"""Makes a PyTorch model's Linear layers kernelpick's. Importing this imports PyTorch."""

from kernelpick.torch._convert import convert

__all__ = ["convert"]
