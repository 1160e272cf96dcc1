"""The provider's state for one session. providers/onnxruntime/provider.cpp calls it."""

import logging
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol

from kernelpick import _native
from kernelpick.hal import Cpu
from kernelpick.onnxruntime._calls import Call, PackedLayers
from kernelpick.onnxruntime._graph import Graph
from kernelpick.onnxruntime._group import Group
from kernelpick.onnxruntime._layer import Layer
from kernelpick.onnxruntime._op_caller import HeadsLayer, OpCallers
from kernelpick.onnxruntime._partition import Partition
from kernelpick.onnxruntime._policy import Policy
from kernelpick.onnxruntime._settings import NAME, Settings
from kernelpick.registry.log import logger
from kernelpick.registry.options import Options, in_force

_MODES = {"Efficient": "efficient", "Default": "latency"}


class Observer(Protocol):
    cpu: Cpu | None

    def partitioned(self, partition: Partition) -> None: ...
    def compiled(self) -> None: ...


# `explain` watches the sessions that it makes.
observer: ContextVar[Observer | None] = ContextVar("kernelpick.onnxruntime.observer", default=None)


class SessionOptions:
    """kernelpick's options where the session was made, which ONNX Runtime's threads would not see."""

    def __init__(self, host_threads: int | None) -> None:
        in_force()  # reports a bad variable in the environment now
        self.local, self._host_threads = Options(*_native.local_options.get(())), host_threads

    @contextmanager
    def applied(self) -> Iterator[None]:
        token = _native.local_options.set(tuple(self.local))
        try:
            if most := self._host_threads:
                threads = min(in_force().threads or most, most)
                _native.local_options.set(tuple(self.local._replace(threads=threads)))
            yield
        finally:
            _native.local_options.reset(token)


class Session:
    def __init__(self, release: str, entries: dict[str, str]) -> None:
        if entries.get("ep.context_enable") == "1":
            raise ValueError(
                f"ep.context_enable is set, but {NAME} packs weights as a model loads, and saves none"
            )
        self._settings, self._observer = Settings.from_entries(entries), observer.get()
        self._policy = Policy(self._observer.cpu if self._observer else None)
        self._options = SessionOptions(self._settings.threads)
        self._layers, self._programs = PackedLayers(), dict[Hashable, _native.OnnxPrograms]()
        self._callers, self._has_compiled = OpCallers(self._options.applied), False
        self._groups: dict[int, Group] = {}  # the last graph's, by each of their nodes' ids
        self.wants_nhwc = False
        # These releases number the fused nodes of each graph anew, and then fail on the names that clash.
        self._has_one_graph_only = release in ("1.24.0", "1.24.1", "1.24.2", "1.24.3")

    def claim(self, native: _native.OnnxGraph) -> list[Group]:
        is_full = self._has_one_graph_only and self._has_compiled
        bar = (
            "ONNX Runtime before 1.24.4 lets us take nodes in only one of a model's graphs"
            if is_full
            else None
        )
        partition = Partition(Graph(native), self._settings, self._policy, bar)
        self._groups = {node.id: group for node, group in partition.owners.items()}
        self.wants_nhwc = partition.wants_nhwc
        if self._observer:
            self._observer.partitioned(partition)
        if not self.wants_nhwc and logger.isEnabledFor(logging.INFO):
            graph = partition.graph
            logger.info(
                "%s takes %d of the %d nodes of the graph %r",
                NAME,
                len(self._groups),
                len(graph.nodes),
                graph.name,
            )
        return partition.groups

    def compile(self, native: _native.OnnxGraph, inputs: list[str], outputs: list[str]) -> Layer | HeadsLayer:
        graph, self.wants_nhwc, self._has_compiled = Graph(native), False, True
        group = self._groups[graph.nodes[0].id]
        for node in group.nodes:
            del self._groups[node.id]
        if self._observer:
            self._observer.compiled()
        if group.heads:
            return self._callers.layer(group.heads, inputs, outputs)
        with self._options.applied():
            calls = [Call(step, graph, self._layers) for step in group.steps]
        return Layer(group, calls, inputs, outputs, self._programs, self._options.applied)

    def set_dynamic_options(self, options: dict[str, str]) -> None:
        """Every provider gets every key, so the others are no error."""
        if (workload := options.get("ep.dynamic.workload_type")) is None:
            return
        if workload not in _MODES:
            raise ValueError(f"ep.dynamic.workload_type must be 'Default' or 'Efficient', not {workload!r}")
        self._options.local = self._options.local._replace(mode=_MODES[workload])
        _native.forget_plans()
