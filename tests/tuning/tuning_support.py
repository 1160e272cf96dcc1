"""Kernels that move a made-up clock."""

import json
import time

import numpy as np
from hypothesis import strategies as st

X = np.arange(1, 41, dtype=np.float32)
_clock = [0.0]


def now():
    """Each reading moves the clock a little, so that any kernel's turn ends."""
    spend(0.001)
    return _clock[0]


def spend(milliseconds):
    _clock[0] += milliseconds / 1000


def costing(milliseconds, function=lambda x: x + x):
    """A kernel that takes this long, which may be a function of its argument."""

    def kernel(x):
        spend(milliseconds(x) if callable(milliseconds) else milliseconds)
        return function(x)

    return kernel


def hang(x):
    time.sleep(60)


def stored(path):
    """The winners in a file, by op and call."""
    return {
        (setting["op"], winner["call"]): winner["kernel"]
        for setting in json.loads(path.read_text())["settings"]
        for winner in setting["winners"]
    }


json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["", "int8", "object", "nan", "a"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["dtype", "shape", "strides", "value", "tuple", "float"]), inner)
    ),
    max_leaves=5,
)


def spoilt(document, data, value):
    """A copy with `value` in a place that Hypothesis draws."""

    def places(node):
        for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
            yield node, key
            yield from places(node[key])

    copy = json.loads(json.dumps(document))
    found = list(places(copy))
    node, key = found[data.draw(st.integers(0, len(found) - 1))]
    node[key] = value
    return copy
