"""The verdict of `tools/asv compare`, on made-up measurements."""

import os
import re
import subprocess
import sys
from math import inf, nan

import compare
import pytest

NAME = "kernels.matmul.time_call('auto', '4x4 w.T')"


def verdict(*attempts):
    """The exit status, and the attempts that were used, for one row beside a steady one."""
    used = []

    def measure(patterns):
        used.append(attempts[min(len(used), len(attempts) - 1)])
        rows = {NAME: compare.Row(*used[-1], "seconds"), "steady": compare.Row(1, 1, "bytes")}
        chosen = {name: row for name, row in rows.items() if any(re.search(each, name) for each in patterns)}
        assert not patterns or list(chosen) == [NAME]
        return chosen or rows

    return compare.report(compare.settle(measure, [], 1.25), 1.25), len(used)


@pytest.mark.parametrize(
    ("attempts", "expected"),
    [
        pytest.param([(1, 1.2)], (0, 1), id="within the factor"),
        pytest.param([(2, 1)], (0, 1), id="faster"),
        pytest.param([(1, 2), (1, 3), (1, 1.1)], (0, 4), id="noise"),
        pytest.param([(1, 1.3)], (1, 5), id="slower"),
        pytest.param([(1, 2), (2, 2), (1, 2)], (1, 6), id="noise on the base hides nothing"),
        pytest.param([(0.5, 1), (1, 1)], (0, 3), id="luck on the base"),
        pytest.param([(nan, 9)], (0, 1), id="new"),
        pytest.param([(1, nan)], (0, 1), id="removed"),
        pytest.param([(inf, 9)], (0, 1), id="mended"),
        pytest.param([(1, inf), (1, 1)], (1, 1), id="broken"),
        pytest.param([(nan, inf)], (1, 1), id="new and broken"),
        pytest.param([(1, 2), (1, inf), (1, 1)], (1, 2), id="broken at times"),
    ],
)
def test_the_verdict(attempts, expected, capsys):
    assert verdict(*attempts) == expected
    assert (NAME in capsys.readouterr().out) == (expected[0] == 1)


def test_a_base_that_does_not_build_is_no_pass(capsys):
    assert compare.report({NAME: compare.Row(inf, 1, "seconds")}, 1.25) == 2
    assert "Nothing was compared" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "no commit is named 'nowhere'"),
        (["HEAD"], "the same commit"),
        (["HEAD~1", "--factor", "nan"], "above 1"),
        (["HEAD~1", "--bench", "("], "no regular expression"),
    ],
)
def test_mistakes(arguments, message, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_DIR", str(tmp_path / ".git"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    commit = "git -c user.name=Test -c user.email=test@example.invalid commit --allow-empty -m empty"
    subprocess.run(f"git init && {commit} && {commit}", shell=True, check=True, cwd=tmp_path)
    result = subprocess.run([sys.executable, compare.__file__, *arguments], capture_output=True, text=True)
    assert (result.returncode, message in result.stderr) == (2, True)
