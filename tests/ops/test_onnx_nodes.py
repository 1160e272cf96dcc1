"""ONNX's own node tests, through our ops, on every kernel that can run them."""

import warnings
from math import prod

import numpy as np
import pytest
from onnx import helper
from onnx.backend.test.loader import load_model_tests

import kernelpick as kp

# Each gives an op, and its arguments for a node's inputs and attributes. What lies outside our signatures is
# brought inside by a reshape, or by spelling the padding out.


def matmul(a, b):
    return kp.matmul, (a, b), {}


def gemm(a, b, c=None, alpha=1.0, beta=1.0, transA=0, transB=0):
    if a.ndim != 2:
        a, transA = a.swapaxes(-1, -2) if transA else a, 0
        rows = prod(a.shape[:-1])
        c = (
            c
            if c is None or c.ndim < 2
            else np.broadcast_to(c, (*a.shape[:-1], c.shape[-1])).reshape(rows, -1)
        )
        a = a.reshape(rows, a.shape[-1])
    return kp.gemm, (a, b, c), {"alpha": alpha, "beta": beta, "trans_a": transA, "trans_b": transB}


def geometry(x, w, kernel_shape=None, strides=(1, 1), pads=0, dilations=(1, 1), group=1, auto_pad=b"NOTSET"):
    if auto_pad == b"SAME_LOWER":
        size, spans = np.array(x.shape[2:]), (np.array(w.shape[2:]) - 1) * dilations + 1
        totals = np.maximum((size - 1) // strides * strides + spans - size, 0)
        pads = [*(totals - totals // 2), *(totals // 2)]
    padding = {b"SAME_UPPER": "same", b"VALID": "valid"}.get(auto_pad, pads)
    return {"stride": strides, "padding": padding, "dilation": dilations, "groups": group}


def conv(x, w, bias=None, **attributes):
    return kp.conv2d, (x, w, bias), geometry(x, w, **attributes)


def qlinear_conv(*inputs, **attributes):
    return kp.qlinear_conv2d, inputs, geometry(inputs[0], inputs[3], **attributes)


def layer_norm(x, gamma, beta, axis=-1, epsilon=1e-5):
    return kp.layer_norm, (x.reshape(*x.shape[:axis], -1), gamma.ravel(), beta.ravel()), {"eps": epsilon}


def group_norm(x, gamma, beta, num_groups, epsilon=1e-5):
    return kp.group_norm, (x, num_groups, gamma, beta), {"eps": epsilon}


def softmax(x, axis=-1):
    return kp.softmax, (x,), {"axis": axis}


NODES = {
    "MatMul": matmul,
    "Gemm": gemm,
    "Conv": conv,
    "QLinearConv": qlinear_conv,
    "LayerNormalization": layer_norm,
    "GroupNormalization": group_norm,
    "Softmax": softmax,
}


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():  # other operators' cases overflow on purpose
        warnings.simplefilter("ignore")
        return [case for case in load_model_tests(kind="node") if len(case.model.graph.node) == 1]


@pytest.mark.parametrize("op_type", NODES)
def test_every_case_of_an_operator(op_type, cases):
    own = [case for case in cases if case.model.graph.node[0].op_type == op_type]
    assert own
    for case in own:
        attributes = {
            each.name: helper.get_attribute_value(each) for each in case.model.graph.node[0].attribute
        }
        for inputs, (want, *_) in case.data_sets:
            op, arguments, keywords = NODES[op_type](*inputs, **attributes)
            kernels = [each.name for each in op.explain(*arguments, **keywords).candidates if each.eligible]
            for kernel in [None, *kernels]:
                got = op(*arguments, **keywords, kernel=kernel).reshape(np.shape(want))
                assert got.dtype == want.dtype
                np.testing.assert_allclose(
                    got, want, case.rtol, case.atol, err_msg=f"{case.name} on {kernel}"
                )
