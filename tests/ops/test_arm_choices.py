"""Which kernels Arm CPUs get, as any machine can work out."""

import numpy as np
import pytest
from support import normal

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
    assert kp.matmul_nbits.explain(a, **Q, cpu=cpu).chosen == f"{floats}_float"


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
