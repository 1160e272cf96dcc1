"""The built-in ops."""

from kernelpick._ops.products import gemm, matmul

__all__ = ["gemm", "matmul"]
