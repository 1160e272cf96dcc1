"""Builds kernelpick for other machines, and runs it on emulated CPUs. See docs/platforms.md."""
