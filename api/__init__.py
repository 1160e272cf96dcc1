"""Knows what a CPU can run, and picks the best C++ kernel for every call."""

# Editors and type checkers read __init__.pyi instead, which tools/write-stubs derives from this file.

from kernelpick import _threadpoolctl
from kernelpick import hal as hal
from kernelpick.hal import cpu as cpu
from kernelpick.registry import imports as _imports

__version__ = "0.1.0"

_threadpoolctl.connect()
_imports.BUILT_IN_OPS.append("kernelpick._ops")

# Everything else needs NumPy, so it loads on first use: `cpu()` alone then takes milliseconds. The built-in
# ops are public too, under the names that their C++ declares.
_HOMES = {
    "DispatchError": "registry.errors",
    "Spec": "registry.ops.spec",
    "configure": "registry.options",
    "define_op": "registry.ops.defining",
    "from_gguf": "_ops.quantized.gguf_tensors",
    "get_include": "_include",
    "load_plugin": "registry.plugins.loading",
    "options": "registry.options",
    "quantize": "_ops.quantized.rounding",
    "trace": "registry.tracing",
    "tune": "registry.tuning.tuner",
    "verify": "registry.verification",
}


def _op_names() -> list[str]:
    return [name for name in _imports.import_whole("kernelpick._native").parameters() if name[0] != "_"]


def __getattr__(name: str) -> object:
    if name == "__all__":
        return __dir__()
    if name in ("onnxruntime", "testing", "torch"):
        return _imports.import_whole(f"kernelpick.{name}")
    # Asking C++ first refuses a sub-interpreter before NumPy is tied to it.
    is_op = not name.startswith("_") and name != "get_include" and name in _op_names()
    if is_op:
        _imports.load_built_in_ops()
        value = _imports.import_whole("kernelpick.registry.ops.op").OPS[name]
    elif name in _HOMES:
        value = getattr(_imports.import_whole(f"kernelpick.{_HOMES[name]}"), name)
    else:
        raise AttributeError(f"module 'kernelpick' has no attribute {name!r}")
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted(["cpu", "hal", *_HOMES, *_op_names()])
