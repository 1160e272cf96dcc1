"""The built-in ops. Importing a family's definitions adds its ops to the registry."""

from kernelpick._ops.attention import attention, rotary  # noqa: F401
from kernelpick._ops.conv import conv2d, qlinear_conv2d  # noqa: F401
from kernelpick._ops.elementwise import hard_swish  # noqa: F401
from kernelpick._ops.experts import moe, qmoe  # noqa: F401
from kernelpick._ops.norms import normalizations, softmaxes  # noqa: F401
from kernelpick._ops.pool import pool2d  # noqa: F401
from kernelpick._ops.products import definition  # noqa: F401
from kernelpick._ops.quantized import dynamic, nbits  # noqa: F401
