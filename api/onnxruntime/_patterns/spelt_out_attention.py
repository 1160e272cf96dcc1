"""Attention as exporters spell it out: MatMul, a scale, a mask, Softmax and MatMul, with their Transposes."""

from math import inf
from typing import Any

from kernelpick.onnxruntime._graph import Node
from kernelpick.onnxruntime._group import Group, Heads
from kernelpick.onnxruntime._patterns.attention import heads_group
from kernelpick.onnxruntime._patterns.match import Left, Match, leave

# Added to any ordinary score, a lower number stays as it is in float32. So to select it is to add it.
_HIGHEST_FILLER = -1e20


def spelt_out_attention(match: Match, softmax: Node) -> Group | None:
    before = list(match.nodes)
    try:
        return _Search(match).group(softmax)
    except Left:
        match.nodes = before
        return None


class _Search:
    """It takes each node as it finds it. Only values that nothing else needs are passed through."""

    def __init__(self, match: Match) -> None:
        self._match, self._inputs, self._scale = match, dict[str, str](), 1.0
        self._settings: dict[str, Any] = {}

    def group(self, softmax: Node) -> Group:
        match, (scores,), (weights,) = self._match, softmax.inputs, softmax.outputs
        axis = match.attributes(softmax, axis=1 if softmax.version < 13 else -1)["axis"]
        weights = self._without_nan(weights)
        second = match.only_user(weights, "MatMul")
        if axis not in (-1, (match.rank(scores) or 0) - 1) or not second or second.inputs[1] == weights:
            leave("it is not along the rows of a product's first factor")
        first = self._product_behind(scores)
        match.take(first, second)
        operands = {"query": first.inputs[0], "key": first.inputs[1], "value": second.inputs[1]}
        inputs = {name: self._operand(name, value) for name, value in operands.items()} | self._inputs
        output = second.outputs[0]
        if (transpose := match.only_user(output, "Transpose")) and (order := self._order(transpose)):
            match.take(transpose)
            output, self._settings["output_order"] = transpose.outputs[0], order
        return heads_group(
            match, Heads(softmax.kind, inputs, {"output": output}, scale=self._scale, **self._settings)
        )

    def _without_nan(self, weights: str) -> str:
        """PyTorch's exporter gives a query that sees no key zeros, by Where(IsNaN(weights), 0, weights)."""
        match = self._match
        tests = match.users(weights, "IsNaN")
        where = match.only_user(tests[0].outputs[0], "Where") if tests else None
        if not (where and where.inputs[2] == weights and match.scalar(where.inputs[1]) == 0):
            return weights
        match.take(tests[0], where)
        return where.outputs[0]

    def _product_behind(self, scores: str) -> Node:
        """A scale comes first, then a Where, then an Add. A later Where would drop what was added."""
        match = self._match
        while node := match.only_producer(scores, "Add", "Where"):
            name = "mask" if node.kind == "Add" else "condition"
            candidates = [
                each for each in node.inputs[node.kind == "Where" :] if self._leads_to_product(each)
            ]
            if (
                self._inputs.keys() & {name, "condition"}
                or not candidates
                or node.inputs.count(candidates[0]) > 1
            ):
                leave("its mask is not of a known form")
            scores = candidates[0]
            if node.kind == "Where":
                self._read_filler(node, hides_true=node.inputs[2] == scores)
            self._inputs[name] = node.other_input(scores) if node.kind == "Add" else node.inputs[0]
            match.take(node)
        while unscaled := self._absorb_scale(scores):
            scores = unscaled
        return match.only_producer(scores, "MatMul") or leave("its input is no product")

    def _leads_to_product(self, value: str, steps: int = 4) -> bool:
        node = self._match.only_producer(value, "MatMul", "Add", "Where", "Mul", "Div")
        if not node or node.kind == "MatMul":
            return bool(node)
        return steps > 0 and any(self._leads_to_product(each, steps - 1) for each in node.inputs)

    def _read_filler(self, where: Node, hides_true: bool) -> None:
        filler = self._match.scalar(where.inputs[1 if hides_true else 2])
        if filler is None or not -inf <= filler <= _HIGHEST_FILLER:
            leave("it replaces some scores by a number that is not known to be very low")
        self._settings |= {"filler": filler, "hides_true": hides_true}

    def _absorb_scale(self, value: str) -> str | None:
        """The value before a Mul or a Div by a constant, if one makes it."""
        match = self._match
        if node := match.only_producer(value, "Mul", "Div"):
            for place in (1, 0) if node.kind == "Mul" else (1,):
                if factor := match.scalar(node.inputs[place]):
                    match.take(node)
                    self._scale *= factor if node.kind == "Mul" else 1 / factor
                    return node.inputs[1 - place]
        return None

    def _operand(self, name: str, value: str) -> str:
        """The value before its Transposes, and for a query or a key before its scales."""
        match, order = self._match, tuple[int, ...]()
        while True:
            if name != "value" and (unscaled := self._absorb_scale(value)):
                value = unscaled
            elif (transpose := match.only_producer(value, "Transpose")) and (
                earlier := self._order(transpose)
            ):
                match.take(transpose)
                value, order = transpose.inputs[0], tuple([earlier[axis] for axis in order]) or earlier
            else:
                break
        if (len(order) or match.rank(value) or 0) < 2:
            leave(f"its {name} may be a vector")
        self._settings[f"{name}_order"] = order
        return value

    def _order(self, transpose: Node) -> tuple[int, ...]:
        """Empty unless it is stated, and sound."""
        order = tuple(self._match.graph.attributes(transpose).get("perm") or ())
        return order if sorted(order) == list(range(len(order))) else ()
