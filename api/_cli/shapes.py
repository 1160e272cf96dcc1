"""Calls in a short form: `8x64 128x64.T:float16 bias=128 activation=relu`."""

import ast
import re
import reprlib
import sys
from math import prod
from typing import Any, get_args

import ml_dtypes
import numpy as np
from numpy.lib.stride_tricks import as_strided

from kernelpick.registry.errors import suggest
from kernelpick.registry.ops.arrays import Array
from kernelpick.registry.ops.definition import Values
from kernelpick.registry.ops.op import Op
from kernelpick.registry.ops.parameters import Parameter, Role

_SHORT_NAMES = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"}
_ARRAY = re.compile(r"(?P<sizes>[^.:]*)(?P<before>\.T|\.CL)?(:(?P<dtype>\w+))?(?P<after>\.T|\.CL)?")
_THREE = re.compile(r"(\d+)[xX,](\d+)[xX,](\d+)(:\w+|)")  # MxKxN, for both operands of a product


def read_sizes(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[0-9]{1,18}([xX,][0-9]{1,18})*", text):
        raise ValueError(f"{text!r} is no shape; write sizes joined by x, as in 128x768")
    return tuple(map(int, re.split("[xX,]", text)))


def read_dtype(text: str) -> np.dtype[Any]:
    name = _SHORT_NAMES.get(text, text)
    scalar: type | None = ml_dtypes.bfloat16 if name == "bfloat16" else np.sctypeDict.get(name)
    if scalar is None or (name != "bfloat16" and np.dtype(scalar).kind not in "biufc"):
        raise ValueError(f"{text!r} is no numeric type; try float32, float16 or bfloat16")
    return np.dtype(scalar)


def read_array(text: str) -> Array:
    """An array with the shape and strides that `text` means. It has no memory, so it must never be read."""
    match = _ARRAY.fullmatch(text)
    if not match:
        raise ValueError(f"{text!r} is no array; write SHAPE[.T|.CL][:TYPE], as in 128x768.T:float16")
    shape, dtype = read_sizes(match["sizes"]), read_dtype(match["dtype"] or "float32")
    order = (match["before"] or match["after"]) if len(shape) > 1 else None
    if order == ".CL":
        shape = (shape[0], *shape[2:], shape[1])
    strides = [dtype.itemsize * prod(shape[axis + 1 :]) for axis in range(len(shape))]
    if prod(shape) * dtype.itemsize > sys.maxsize:
        raise ValueError(f"no array can be as large as {text}")
    array = as_strided(np.empty(1, f"V{dtype.itemsize}"), shape, strides, writeable=False).view(dtype)
    return np.moveaxis(array, -1, 1) if order == ".CL" else array.swapaxes(-1, -2) if order else array


def _read_literal(text: str) -> Any:
    try:
        return ast.literal_eval(text.capitalize() if text.lower() in ("true", "false", "none") else text)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return text


def _means_array(parameter: Parameter, text: str) -> bool:
    """A user's op does not say which parameters are arrays. A bare number is one only if it is required."""
    if parameter.role is not Role.ANY:
        return not parameter.is_data and not isinstance(_read_literal(text), float)
    if text.isdecimal() and int in (parameter.formal.annotation, *get_args(parameter.formal.annotation)):
        return False
    return bool(re.fullmatch(r"\d+([xX]\d+)*(\.T|\.CL|:\w+)*", text)) and not (
        text.isdecimal() and parameter.optional
    )


def read_call(op: Op, words: list[str]) -> dict[str, Any]:
    """The arguments by name."""
    parameters = {parameter.name: parameter for parameter in op._parameters}
    positions = [name for name, parameter in parameters.items() if parameter.by_position]
    unnamed = [word for word in words if "=" not in word]
    if len(unnamed) == 1 and positions[:2] == ["a", "b"] and (sizes := _THREE.fullmatch(unnamed[0])):
        unnamed = [sizes.expand(r"\1x\2\4"), sizes.expand(r"\2x\3\4")]
    if len(unnamed) > len(positions):
        raise ValueError(f"{op.name} takes at most {len(positions)} arguments without a name")

    arguments = {}
    for name, text in [*zip(positions, unnamed, strict=False), *(w.split("=", 1) for w in words if "=" in w)]:
        if name in arguments:
            raise ValueError(f"{name} is given twice")
        if name not in (*parameters, "kernel"):
            raise ValueError(f"{op.name} has no parameter {name!r}; {suggest(name, parameters)}")
        is_array = name in parameters and _means_array(parameters[name], text)
        arguments[name] = read_array(text) if is_array else _read_literal(text)
    return arguments


def _write_array(array: Array) -> str:
    shape, order = array.shape, ""
    if array.ndim > 1 and not array.flags.c_contiguous:
        if array.swapaxes(-1, -2).flags.c_contiguous:
            shape, order = (*shape[:-2], shape[-1], shape[-2]), ".T"
        elif np.moveaxis(array, 1, -1).flags.c_contiguous:
            order = ".CL"
    dtype = "" if array.dtype == np.float32 else f":{array.dtype.name}"
    strided = "" if order or array.flags.c_contiguous else "(strided)"
    return "x".join(map(str, shape)) + order + dtype + strided


def _write_value(value: Any) -> str:
    if isinstance(value, np.ndarray | np.generic):
        if isinstance(value, np.ndarray) and value.ndim:
            return _write_array(value)
        value = value.item()
    if isinstance(value, float):
        return repr(float(f"{value:.4g}"))
    if isinstance(value, str) and value.isidentifier():
        return value
    return reprlib.repr(value).replace(", ", ",")


def write_call(op: Op, values: Values) -> str:
    """The arguments that are off their defaults, in the form that `read_call` reads."""
    definition = op._definition
    given = definition.non_default(values)
    return " ".join(
        f"{name}={_write_value(value)}"
        for name, value in definition.named(values).items()
        if name in given or name not in definition.defaults
    )
