"""The blocks of docs/ecosystem.md run."""

import re
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs/ecosystem.md").read_text(encoding="utf-8")
BLOCKS = re.findall("```python\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.parametrize(
    "block",
    [pytest.param(block, marks=[pytest.mark.torch] * ("import torch" in block)) for block in BLOCKS],
    ids=range(len(BLOCKS)),
)
def test_a_block(request, block):
    if request.node.get_closest_marker("torch"):
        request.getfixturevalue("torch")
    exec(block, {"__name__": "__main__"})
