"""Random convolutions. Apart from conv.py, since Hypothesis takes an emulator long to import."""

from hypothesis import strategies as st


@st.composite
def layers(draw):
    """The shapes of x and w, and the geometry."""

    def pair(*choices):
        return draw(st.sampled_from(choices)), draw(st.sampled_from(choices))

    kind = draw(st.sampled_from(["any", "any", "depthwise", "winograd", "pointwise"]))
    channels, outputs, groups = (
        draw(st.integers(1, 40)),
        draw(st.integers(1, 70)),
        draw(st.sampled_from([1, 1, 2, 3])),
    )
    window, stride, dilation = pair(1, 2, 3, 3, 5, 7), pair(1, 1, 2, 3), pair(1, 1, 1, 2, 5)
    padding = (*pair(0, 1, 2, 8), *pair(0, 1, 2, 8))
    if kind == "depthwise":
        channels, outputs, groups = 1, 1, channels + 1
    elif kind == "winograd":
        channels = draw(st.sampled_from([16, 17, 32, 48]))
        groups, window, stride, dilation = 1, (3, 3), (1, 1), (1, 1)
    elif kind == "pointwise":
        groups, window, stride, padding = 1, (1, 1), (1, 1), (0, 0, 0, 0)
    least = [(window[axis] - 1) * dilation[axis] + 1 - sum(padding[axis::2]) for axis in (0, 1)]
    size = [max(each, 1) + draw(st.integers(0, 12)) for each in least]
    geometry = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    return (
        (draw(st.integers(1, 2)), channels * groups, *size),
        (outputs * groups, channels, *window),
        geometry,
    )


def _pairs(*choices):
    return st.tuples(st.sampled_from(choices), st.sampled_from(choices))


@st.composite
def geometries(draw):
    """A window and its geometry, for an image of 17 by 17 or more."""
    if draw(st.integers(0, 4)) == 0:
        return (1, 1), {}
    padding = draw(_pairs(0, 1, 3)) + draw(_pairs(0, 1, 3))
    return draw(_pairs(1, 2, 3, 3, 5, 9)), {
        "stride": draw(_pairs(1, 1, 2, 3, 4)),
        "dilation": draw(_pairs(1, 1, 1, 2)),
        "padding": padding,
    }
