"""Knows what a CPU can run, and picks the best C++ kernel for every call."""

from kernelpick import _threadpoolctl, hal
from kernelpick.hal import cpu

_threadpoolctl.connect()

# Everything else needs NumPy, so it loads on first use: `cpu()` alone then takes milliseconds.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from kernelpick._include import get_include
    from kernelpick._ops import (
        conv2d,
        dynamic_quantize_matmul,
        gemm,
        group_norm,
        layer_norm,
        matmul,
        matmul_nbits,
        moe,
        qlinear_conv2d,
        qlinear_softmax,
        qmoe,
        quantize,
        rms_norm,
        softmax,
    )
    from kernelpick.registry.errors import DispatchError
    from kernelpick.registry.op import define_op
    from kernelpick.registry.options import configure, options
    from kernelpick.registry.plugins import load_plugin
    from kernelpick.registry.spec import Spec
    from kernelpick.registry.tracing import trace
    from kernelpick.registry.tuning.tuner import tune
    from kernelpick.registry.verification import verify

__all__ = [
    "DispatchError",
    "Spec",
    "configure",
    "conv2d",
    "cpu",
    "define_op",
    "dynamic_quantize_matmul",
    "gemm",
    "get_include",
    "group_norm",
    "hal",
    "layer_norm",
    "load_plugin",
    "matmul",
    "matmul_nbits",
    "moe",
    "options",
    "qlinear_conv2d",
    "qlinear_softmax",
    "qmoe",
    "quantize",
    "rms_norm",
    "softmax",
    "trace",
    "tune",
    "verify",
]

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

if not TYPE_CHECKING:  # a type checker would take it to mean that every name exists

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'kernelpick' has no attribute {name!r}")
        from importlib import import_module

        value = globals()[name] = getattr(import_module(f"kernelpick.{_HOMES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return __all__
