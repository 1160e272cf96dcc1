"""Attention and rotary, on every kernel that the emulated CPU can run, but for the portable one."""

import numpy as np
import pytest
from emulated_support import PROFILE, family
from support import F32, PAIRS, assert_close, kernel_of, normal
from support.attention import KERNELS, ROTARY_KERNELS, attention, operands, rotary, tables

import kernelpick as kp
from kernelpick.registry.verification.memory import Guarded


def guarded(*arrays):
    return [Guarded(each, at_end=True).array for each in arrays]


@pytest.mark.parametrize("kernel", [each for each in KERNELS if each != "portable"] or KERNELS)
def test_attention(kernel):
    kinds = [
        ((1, 1, 3, 1, 270, 16), {}),
        ((1, 1, 1, 37, 41, 8, 19), {"causal": True}),
        ((2, 1, 5, 3, 20, 7), {"length": [20, 9], "mask": normal(3, 20), "softcap": 2.0}),
        ((1, 2, 2, 5, 265, 4, 8), {"causal": True, "window": 30, "mask": normal(265) > -1}),
        ((1, 1, 4, 2, 18, 32), {"causal": True}),
    ]
    for (sizes, options), (dtype, cache) in zip(kinds, PAIRS, strict=True):
        arrays = operands(*sizes, dtype=dtype, cache=cache)
        assert_close(
            kp.attention(*guarded(*arrays), **options, kernel=kernel), attention(*arrays, **options), dtype
        )


def test_a_prompt_gets_the_products_family():
    assert family(kernel_of(kp.attention, *operands(1, 1, 1, 32, 32, 16))) == PROFILE.choices.matmul


@pytest.mark.parametrize("kernel", ROTARY_KERNELS)
@pytest.mark.parametrize("dtype", [F32, np.float16])
def test_rotary(kernel, dtype):
    arrays = normal(2, 2, 3, 41, dtype=dtype), *tables(5, 19)
    for interleaved in False, True:
        got = kp.rotary(*guarded(*arrays), positions=2, interleaved=interleaved, kernel=kernel)
        assert_close(got, rotary(*arrays, 2, interleaved), dtype)
