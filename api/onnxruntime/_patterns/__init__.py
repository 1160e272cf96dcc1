"""Finds the nodes that our ops can replace. Importing a family adds its patterns to PATTERNS."""

from kernelpick.onnxruntime._patterns import (  # noqa: F401
    attention,
    convolutions,
    experts,
    group_norms,
    norms,
    pooling,
    products,
    softmaxes,
)
