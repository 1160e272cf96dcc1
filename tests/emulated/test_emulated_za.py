"""The SME kernels keep a caller's ZA, by the lazy saving scheme of the AAPCS64."""

import ctypes
import mmap
import struct

import numpy as np
import pytest
from support import assert_close, normal, product

import kernelpick as kp

B = normal(4, 4)

# void leave_za_dormant(const SaveBlock* block, const char* contents, int slices)
LEAVE_ZA_DORMANT = [
    0xD503457F,  # smstart za
    0x5280000C,  # mov w12, #0
    0xE1000020,  # ldr za[w12, 0], [x1]
    0x04215821,  # addsvl x1, x1, #1
    0x1100058C,  # add w12, w12, #1
    0x6B02019F,  # cmp w12, w2
    0x54FFFF83,  # b.lo the ldr
    0xD51BD0A0,  # msr TPIDR2_EL0, x0
    0xD65F03C0,  # ret
]
# Returns zero if ZA was saved and both it and streaming mode are off.
READ_AND_RESET = [
    0xD53BD0A0,  # mrs x0, TPIDR2_EL0
    0xD53B4241,  # mrs x1, SVCR
    0xAA010000,  # orr x0, x0, x1
    0xD51BD0BF,  # msr TPIDR2_EL0, xzr
    0xD503447F,  # smstop za
    0xD65F03C0,  # ret
]


def as_function(instructions, *argument_types):
    page = mmap.mmap(-1, mmap.PAGESIZE, prot=mmap.PROT_READ | mmap.PROT_WRITE)
    page.write(struct.pack(f"<{len(instructions)}I", *instructions))
    address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(page)))
    assert ctypes.CDLL(None).mprotect(address, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_EXEC) == 0
    function = ctypes.CFUNCTYPE(ctypes.c_uint64, *argument_types)(address.value)
    function.page = page
    return function


@pytest.mark.parametrize(
    "kernel",
    [each.name for each in kp.matmul.explain(B, B).candidates if each.eligible and "sme" in each.name],
)
def test_a_callers_za_is_saved_where_it_asked(kernel):
    size = kp.cpu().sme_bits // 8
    contents = np.random.default_rng(0).integers(1, 256, (size, size), np.uint8)
    saved = np.zeros_like(contents)
    block = np.array([saved.ctypes.data, size], np.uint64)
    leave = as_function(LEAVE_ZA_DORMANT, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int)
    reset, a, b = as_function(READ_AND_RESET), normal(20, 30), normal(30, 40)

    leave(block.ctypes.data, contents.ctypes.data, size)
    result = kp.matmul(a, b, kernel=kernel)
    assert reset() == 0
    np.testing.assert_array_equal(saved, contents)
    assert_close(result, product(a, b))
