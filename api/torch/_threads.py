"""Runs a product on PyTorch's own threads. Beside a second pool, each would spin while the other works."""

import ctypes
from functools import lru_cache
from typing import Any

import torch

from kernelpick import _native
from kernelpick.registry.ops.arrays import Array
from kernelpick.registry.ops.prepacked import Prepacked
from kernelpick.registry.options import MAX_THREADS, ON_OPENMP, Options


def _share_openmp() -> bool:
    """A symbol is also looked for in the libraries that PyTorch's module needs."""
    if "parallel backend: OpenMP" not in torch.__config__.parallel_info():
        return False
    try:
        module = ctypes.CDLL(torch._C.__file__)
        functions = module.GOMP_parallel, module.omp_get_thread_num
    except (OSError, AttributeError):
        return False
    _native.use_openmp(*(ctypes.cast(each, ctypes.c_void_p).value or 0 for each in functions))
    return True


# Without its threads, ours at least sleep between calls.
_MODE = ON_OPENMP if _share_openmp() else "efficient"


@lru_cache(maxsize=64)
def _options(local: tuple[Any, ...], threads: int) -> tuple[Any, ...]:
    outer = Options(*local)
    return tuple(outer._replace(threads=min(outer.threads or threads, threads, MAX_THREADS), mode=_MODE))


def call_on_torchs_threads(layer: Prepacked, x: torch.Tensor, bias: torch.Tensor | None) -> Array:
    token = _native.local_options.set(_options(_native.local_options.get(()), torch.get_num_threads()))
    try:
        return layer(x, bias=bias)
    finally:
        _native.local_options.reset(token)
