"""Knows what a CPU can run, and picks the best C++ kernel for every call."""

# Editors and type checkers read __init__.pyi instead, which tools/write-stubs derives from this file.

from kernelpick import _threadpoolctl, hal
from kernelpick.hal import cpu

_threadpoolctl.connect()

# Everything else needs NumPy, so it loads on first use: `cpu()` alone then takes milliseconds.
_HOMES = {
    "DispatchError": "registry.errors",
    "Spec": "registry.spec",
    "configure": "registry.options",
    "conv2d": "_ops",
    "define_op": "registry.op",
    "dynamic_quantize_matmul": "_ops",
    "gemm": "_ops",
    "get_include": "_include",
    "group_norm": "_ops",
    "layer_norm": "_ops",
    "load_plugin": "registry.plugins",
    "matmul": "_ops",
    "matmul_nbits": "_ops",
    "moe": "_ops",
    "options": "registry.options",
    "qlinear_conv2d": "_ops",
    "qlinear_softmax": "_ops",
    "qmoe": "_ops",
    "quantize": "_ops",
    "rms_norm": "_ops",
    "softmax": "_ops",
    "trace": "registry.tracing",
    "tune": "registry.tuning.tuner",
    "verify": "registry.verification",
}

__all__ = ["cpu", "hal"]
__all__ += _HOMES
__all__.sort()


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'kernelpick' has no attribute {name!r}")
    from importlib import import_module

    value = globals()[name] = getattr(import_module(f"kernelpick.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
