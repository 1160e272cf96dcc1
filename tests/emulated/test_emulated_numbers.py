"""The kernels that a profile adds, on calls that are few but searching: emulation is slow."""

import pickle
from dataclasses import replace
from functools import cache
from itertools import cycle

import numpy as np
import pytest
from emulated_support import PROFILE, Call, dynamic, family, gemm, matmul, nbits
from support import ACTIVATIONS, F32, PAIRS, assert_close, bfloat16, normal
from support.quantized import pack

import kernelpick as kp
from kernelpick.registry.verification.memory import Guarded

OPS = [kp.matmul, kp.gemm, kp.dynamic_quantize_matmul, kp.matmul_nbits]
ADDED = [(op, each.name) for op in OPS for each in op.kernels if family(each.name) in PROFILE.adds.split()]
pytestmark = pytest.mark.parametrize(("op", "kernel"), ADDED, ids=[f"{op.name}.{name}" for op, name in ADDED])

# SME's tiles grow with the streaming length, so the edges do too.
SIDE = (kp.cpu().sme_bits or 256) // 32
EDGES = [
    (1, 1, 19),
    (1, 67, 4 * SIDE + 3),
    (2, 33, 17),
    (3, 5, 135),
    (4, 64, 2 * SIDE),
    (5, 31, 15),
    (7, 130, 3),
]
EDGES += [(13, 17, 49), (SIDE - 1, 18, SIDE + 1), (2 * SIDE, 32, 2 * SIDE), (2 * SIDE + 1, 35, 4 * SIDE + 1)]
EDGES += [(19, 33, 1), (6, 1100, 9)]


def with_epilogues(calls):
    for call, activation in zip(calls, cycle(ACTIVATIONS)):
        bias = normal(call.want.shape[-1])
        constants = call.constants | {"bias": bias, "activation": activation}
        yield replace(call, constants=constants, want=ACTIVATIONS[activation](call.want + bias))


def both_computes(*arguments, **keywords):
    return [nbits(*arguments, compute, **keywords) for compute in ("float", "int8")]


@cache
def edge_calls(op):
    if op is kp.gemm:
        return [gemm(*shape) for shape in EDGES[1::2]]
    if op is kp.matmul:
        calls = [matmul(*shape) for shape in EDGES]
        kinds = zip(EDGES[1:], cycle(PAIRS), cycle(["CF", "CC", "FC", "CC"]))
        others = [matmul(*shape, *pair, order) for shape, pair, order in kinds]
    elif op is kp.dynamic_quantize_matmul:
        calls = [dynamic(*shape) for shape in EDGES]
        kinds = zip(EDGES[1:], cycle([np.uint8, np.int8, np.int8]), cycle("CF"))
        others = [dynamic(*shape, dtype, order, zeros=True) for shape, dtype, order in kinds]
    else:
        calls = [call for shape in EDGES for call in both_computes(*shape)]
        kinds = zip(
            EDGES[1:],
            cycle([4, 8, 2]),
            cycle([16, 32, 64, 128, 32]),
            cycle(["packed", None, "float", "packed"]),
            cycle([F32, np.float16, F32, F32, bfloat16]),
        )
        odd_widths = [
            ((1, 100, 35), 5, 32, "packed", np.float16),
            ((7, 70, 19), 5, 64, None, F32),
            ((2, 40, 17), 5, 16, None, bfloat16),
            ((1, 50, 33), 6, 32, None, bfloat16),
            ((6, 40, 18), 6, 16, "float", np.float16),
        ]
        others = [
            call
            for shape, bits, size, zeros, dtype in [*kinds, *odd_widths]
            for call in both_computes(*shape, bits=bits, block_size=size, zeros=zeros, dtype=dtype)
        ]
    return calls + list(with_epilogues(others))


def plain_calls(op, *shapes):
    if op is kp.matmul_nbits:
        return [call for shape in shapes for call in both_computes(*shape)]
    make = {kp.matmul: matmul, kp.gemm: gemm, kp.dynamic_quantize_matmul: dynamic}[op]
    return [make(*shape) for shape in shapes]


def extreme_calls(op, m):
    """Sums that are exact, and that would saturate 16 bits or stall in half precision."""
    if op is kp.dynamic_quantize_matmul:
        a = np.resize(F32([255, -255]), (m, 1)).repeat(515, 1)
        for dtype in (np.int8, np.uint8):
            b = np.resize(np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype), (1, 18)).repeat(515, 0)
            yield Call(op, a, {"b": b, "scale": 1.0}, a.astype(int) @ b.astype(int))
    elif op is kp.matmul_nbits:
        a = np.resize(F32([127, -127]), (m, 1)).repeat(512, 1)
        for bits, compute in [(bits, compute) for bits in (2, 4, 5, 6, 8) for compute in ("float", "int8")]:
            fields = np.resize([0, 2**bits - 1], (6, 1)).repeat(512, 1)
            constants = {"b": pack(fields.reshape(6, 2, 256), bits), "scales": np.ones((6, 2), F32)}
            constants |= {"bits": bits, "block_size": 256, "compute": compute}
            yield Call(op, a, constants, a.astype(int) @ (fields - 2 ** (bits - 1)).T)
    else:
        for a_type, b_type in PAIRS:
            k = 4099 if a_type is F32 else 4096
            yield Call(op, np.ones((m, k), a_type), {"b": np.ones((k, 3), b_type)}, np.full((m, 3), k))


def runners(call, kernel):
    """The call, plain and prepacked, as far as the kernel's declaration takes it."""
    if any(each.name == kernel and each.eligible for each in call.candidates()):
        yield lambda **more: call.op(call.a, **call.constants, kernel=kernel, **more)
    try:
        layer = call.op.prepack(kernel, **call.constants)
    except kp.DispatchError:
        return
    if any(each.name == kernel and each.eligible for each in layer.explain(call.a).candidates):
        yield lambda **more: layer(call.a, kernel=kernel, **more)


def taken(calls, kernel):
    pairs = [(call, run) for call in calls for run in runners(call, kernel)]
    assert pairs, f"{kernel} takes none of these calls"
    return pairs


def guarded(call, at_end):
    def guard(value):
        return Guarded(value, at_end).array if isinstance(value, np.ndarray) else value

    return replace(call, a=guard(call.a), constants={name: guard(x) for name, x in call.constants.items()})


def test_tile_edges_between_guard_pages(op, kernel):
    calls = [guarded(call, at_end=True) for call in edge_calls(op)]
    calls += [guarded(call, at_end=False) for call in edge_calls(op)[::5]]
    for call, run in taken(calls, kernel):
        out = Guarded(np.full(call.want.shape, np.nan, call.a.dtype), at_end=True).array
        run(out=out)
        assert_close(out, call.want, call.a.dtype.type, scale=1)


def test_extreme_sums_are_exact(op, kernel):
    for call, run in taken([*extreme_calls(op, 1), *extreme_calls(op, 9)], kernel):
        np.testing.assert_array_equal(run().astype(F32), call.want.astype(F32))


def test_nan_shows_in_its_row_and_no_other(op, kernel):
    calls = plain_calls(op, (1, 35, 19), (9, 35, 19))
    for call in calls:
        call.a[-1, -1] = call.want[-1] = np.nan
    for call, run in taken(calls, kernel):
        np.testing.assert_array_equal(np.isnan(run()), np.isnan(call.want))


def test_threads_change_no_bit(op, kernel):
    for call, run in taken(plain_calls(op, (1, 520, 530), (70, 200, 130)), kernel):
        with kp.options(threads=1):
            alone = run()
        with kp.options(threads=3, mode="efficient"):
            assert run().tobytes() == alone.tobytes()
        assert_close(alone, call.want)


def test_packed_weights_move_to_another_kernel(op, kernel):
    for call, _ in taken(plain_calls(op, (1, 70, 2 * SIDE + 5), (9, 70, 2 * SIDE + 5)), kernel):
        stored = pickle.dumps(op.prepack(kernel, **call.constants))
        with kp.options(disable=["avx", "neon"]):
            assert_close(pickle.loads(stored)(call.a), call.want)
