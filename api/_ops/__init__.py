"""The built-in ops."""

from kernelpick._ops.dynamic import dynamic_quantize_matmul
from kernelpick._ops.nbits import matmul_nbits
from kernelpick._ops.products import gemm, matmul
from kernelpick._ops.rounding import quantize

__all__ = ["dynamic_quantize_matmul", "gemm", "matmul", "matmul_nbits", "quantize"]
