"""What is particular to the SME kernels: who gets them, and a caller's ZA state."""

import ctypes
import mmap
import struct

import numpy as np
import pytest
from support import F32, assert_close, normal, product

import kernelpick as kp

NEON = "fp asimd asimdhp fphp asimddp"
CPUS = {
    "neon": kp.hal.parse("Features : fp asimd"),
    "dotprod": kp.hal.parse(f"Features : {NEON}"),  # Graviton 2
    "i8mm": kp.hal.parse(f"Features : {NEON} i8mm bf16"),
    "sme1": kp.hal.parse(f"Features : {NEON} i8mm bf16 sve sve2 sme"),  # Snapdragon 8 Elite Gen 5
    "sme2": kp.hal.parse(f"Features : {NEON} i8mm bf16 sme sme2"),  # Apple M4
}
B, BYTES, Q = normal(512, 512), np.ones((512, 512), np.int8), kp.quantize(normal(512, 512))


@pytest.mark.parametrize(
    ("cpu", "floats", "int8", "int4"),
    [
        ("neon", "neon", "neon", "neon"),
        ("dotprod", "neon", "dotprod", "dotprod"),
        ("i8mm", "neon", "i8mm", "i8mm"),
        ("sme1", "sme1", "sme1", "i8mm"),
        ("sme2", "sme2", "sme2", "sme2"),
    ],
)
def test_each_cpu_gets_its_own_kernels(cpu, floats, int8, int4):
    a, cpu = normal(64, 512), CPUS[cpu]
    assert kp.matmul.explain(a, B, cpu=cpu).chosen == floats
    assert kp.gemm.prepack(b=B, trans_b=True).explain(a, cpu=cpu).chosen == floats
    assert kp.matmul.explain(a[0], B, cpu=cpu).chosen == f"{floats}_rows"
    assert kp.dynamic_quantize_matmul.explain(a, BYTES, 1.0, cpu=cpu).chosen == int8
    assert kp.matmul_nbits.explain(a, **Q, compute="int8", cpu=cpu).chosen == int4
    assert kp.matmul_nbits.explain(a, **Q, cpu=cpu).chosen == "neon_float"


def test_sme1_is_not_taken_for_sme2():
    for explanation in [
        kp.matmul.explain(B, B, cpu=CPUS["sme1"]),
        kp.dynamic_quantize_matmul.explain(B, BYTES, 1.0, cpu=CPUS["sme1"]),
        kp.matmul_nbits.explain(B, **Q, compute="int8", cpu=CPUS["sme1"]),
    ]:
        verdicts = {(each.eligible, each.reason) for each in explanation.candidates if "sme2" in each.name}
        assert verdicts == {(False, "needs sme2 (absent)")}


@pytest.mark.parametrize(("a", "b", "cause"), [(B.T, B, "trans_a"), (B[:4, :4], B[:4, :4], "n >= 16")])
def test_a_transposed_a_or_a_tiny_product_goes_to_neon(a, b, cause):
    explanation = kp.matmul.explain(a, b, cpu=CPUS["sme2"])
    (reason,) = [each.reason for each in explanation.candidates if each.name == "sme2"]
    assert explanation.chosen.startswith("neon")
    assert reason.startswith("not preferred")
    assert cause in reason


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
    reset, a, b = as_function(READ_AND_RESET), normal(20, 30, dtype=F32), normal(30, 40)

    leave(block.ctypes.data, contents.ctypes.data, size)
    result = kp.matmul(a, b, kernel=kernel)
    assert reset() == 0
    np.testing.assert_array_equal(saved, contents)
    assert_close(result, product(a, b))
