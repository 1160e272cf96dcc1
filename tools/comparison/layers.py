"""Makes races of layers. One row is timed on more weights than the caches hold, as in a model."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import kernelpick as kp
from comparison.race import ONNX_RUNTIME, Call, Race
from comparison.sessions import Node, run_nodes

# A session of ONNX Runtime must stay under protobuf's 2 GB.
STREAMED_BYTES = min(max(4 * kp.cpu().caches.get("l3", 0), 128 << 20), 1 << 30)


class Layer(NamedTuple):
    ours: Call
    reference: Call
    tolerance: float
    node: Node | None = None
    peers: Mapping[str, Call] = {}  # beside the node
    switch: str = ""  # a setting of ONNX Runtime, which races both with it and without
    operations: float = 0
    peers_tolerance: float | None = None
    streamed_bytes: int = (
        0  # of the weights that a call reads, if it has one row and they should come from memory
    )


def _in_turn(calls: Sequence[Call]) -> Any:
    return [call() for call in calls][0]  # noqa: RUF015, since all must run


def race_of(make: Callable[..., Layer], *arguments: Any, **keywords: Any) -> Race:
    first = make(*arguments, **keywords)
    count = -(-STREAMED_BYTES // first.streamed_bytes) if first.streamed_bytes else 1
    layers = [first, *(make(*arguments, **keywords) for _ in range(count - 1))]

    def all_of(calls: Sequence[Call]) -> Call:
        return partial(_in_turn, calls) if count > 1 else calls[0]

    peers = {name: all_of([each.peers[name] for each in layers]) for name in first.peers}
    if first.node:
        nodes = [each.node for each in layers if each.node]
        peers[ONNX_RUNTIME] = run_nodes(nodes)
        if first.switch:
            peers[f"{ONNX_RUNTIME} with {first.switch.rpartition('.')[2]}"] = run_nodes(nodes, first.switch)
    race = Race(all_of([each.ours for each in layers]), peers, first.operations, layers=count)
    return race.check(first.reference(), first.tolerance, first.peers_tolerance)
