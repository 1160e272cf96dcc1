"""The built-in ops."""

from kernelpick._ops.conv import conv2d
from kernelpick._ops.dynamic import dynamic_quantize_matmul
from kernelpick._ops.experts import moe
from kernelpick._ops.nbits import matmul_nbits
from kernelpick._ops.norms import group_norm, layer_norm, rms_norm
from kernelpick._ops.products import gemm, matmul
from kernelpick._ops.qlinear_conv import qlinear_conv2d
from kernelpick._ops.quantized_experts import qmoe
from kernelpick._ops.rounding import quantize
from kernelpick._ops.softmaxes import qlinear_softmax, softmax

__all__ = [
    "conv2d",
    "dynamic_quantize_matmul",
    "gemm",
    "group_norm",
    "layer_norm",
    "matmul",
    "matmul_nbits",
    "moe",
    "qlinear_conv2d",
    "qlinear_softmax",
    "qmoe",
    "quantize",
    "rms_norm",
    "softmax",
]
