"""A convolution's scratch memory, over the bytes of its input and result together. The goal is under 2."""

import ctypes
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

import kernelpick as kp

# Channels, size, outputs, window and stride, from ResNet-18 and MobileNet v1, and one with many edges.
LAYERS = {
    "64x56": (64, 56, 64, 3, 1),
    "128x28": (128, 28, 128, 3, 1),
    "256x14": (256, 14, 256, 3, 1),
    "256x14 by 2": (256, 14, 512, 3, 2),
    "512x7": (512, 7, 512, 3, 1),
    "1024x7 pointwise": (1024, 7, 1024, 1, 1),
    "60x64 wide": (60, 64, 16, 23, 1),
}
SCALES = {"x_scale": 1, "x_zero_point": 0, "w_scale": 1, "w_zero_point": 0, "y_scale": 1, "y_zero_point": 0}


class _Heap(ctypes.Structure):
    """glibc's mallinfo2."""

    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost".split()  # noqa: SIM905
    )


def _mapped() -> int:
    """Large buffers bypass the heap. They are the mappings that ask for huge pages."""
    mappings = re.findall(
        r"^Size: +(\d+) kB$.*?^VmFlags:(.*?)$", Path("/proc/self/smaps").read_text(), re.M | re.S
    )
    return sum(int(size) * 1024 for size, flags in mappings if "hg" in flags.split())


class Scratch:
    version = "1"
    unit = "times the images"
    param_names: ClassVar = ["layer", "dtype", "form"]
    params: ClassVar = [list(LAYERS), ["float32", "int8"], ["plain", "prepacked"]]

    def setup(self, layer: str, dtype: str, form: str) -> None:
        self.mallinfo = getattr(ctypes.CDLL(None), "mallinfo2", None)
        if not self.mallinfo or not hasattr(kp, "conv2d"):
            raise NotImplementedError
        self.mallinfo.restype = _Heap
        channels, size, outputs, window, stride = LAYERS[layer]
        self.x = np.ones((1, size, size, channels), dtype).transpose(0, 3, 1, 2)
        w = np.random.default_rng(0).integers(-128, 128, (outputs, channels, window, window)).astype(dtype)
        op: Any = kp.conv2d if dtype == "float32" else kp.qlinear_conv2d
        constants = {"w": w, "stride": stride, "padding": window // 2} | (SCALES if dtype == "int8" else {})
        kp.configure(threads=1)
        self.call = op.prepack(**constants) if form == "prepacked" else partial(op, **constants)
        self.out = self.call(self.x)

    def _in_use(self) -> int:
        assert self.mallinfo
        heap = self.mallinfo()
        return int(heap.uordblks + heap.hblkhd) + _mapped()

    def _kept_by_a_call(self) -> int:
        before = self._in_use()
        self.call(self.x, out=self.out)
        return self._in_use() - before

    def track_conv(self, layer: str, dtype: str, form: str) -> float:
        # A thread keeps its scratch memory between calls, and a new thread has none.
        with ThreadPoolExecutor(1) as new:
            return float(new.submit(self._kept_by_a_call).result() / (self.x.nbytes + self.out.nbytes))
