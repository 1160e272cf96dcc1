"""What the checks of attention and rotary share."""

from kernelpick._ops.floats import FLOAT32, KERNEL_FLOATS, name_of, require_float, require_kernel_float
from kernelpick.registry.ops.arrays import Array
from kernelpick.registry.ops.spec import Spec


def require_heads(name: str, array: Array, axes: str) -> tuple[int, ...]:
    require_kernel_float(name, array)
    if array.ndim != 4:
        raise ValueError(f"{name} has the shape {array.shape}; expected {axes}")
    return array.shape


def take_any_float(spec: Spec, name: str, array: Array) -> None:
    """The kernels convert just the rows that they need, also of float64."""
    require_float(name, array)
    if name_of(array.dtype) not in (*KERNEL_FLOATS, "float64"):
        spec._casts[name] = FLOAT32
