"""Every page's code blocks run, and its links lead somewhere."""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
from manual_support import PAGES, ROOT, blocks, text_of
from support.onnx_models import Builder, nbits

import kernelpick as kp
from kernelpick._cli import main
from kernelpick.registry.plugins.targets import TARGETS

# These need more than a folder, and have tests of their own.
PYTHON_ELSEWHERE = {
    "add-a-kernel",  # below
    "ecosystem",  # ecosystem/test_page.py
    "pytorch",  # ecosystem/test_convert_transformers.py
    "quantized",  # ops/test_onnx_weights.py
    "targets",  # below
    "tuning",  # tuning/test_tuning_winners.py
}
SHELL_ELSEWHERE = {"add-a-kernel", "track-performance"}  # test_asv_blocks.py

COMMANDS = [
    re.sub(r"\s+#.*", "", line)
    for page in sorted(PAGES.keys() - SHELL_ELSEWHERE)
    for block in blocks(page, "sh")
    for line in block.splitlines()
]
# They take up to minutes, and their commands' own tests run them on less.
LONG = re.compile(r"kernelpick (tune|bench|onnx .*--threads|verify( matmul)?$)")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """With the files that the pages mention."""
    (tmp_path / "fleet").mkdir()
    for name, sample in {
        "m4-sysctl.txt": "sysctl_arm.txt",
        "phone.txt": "sysctl_arm.txt",
        "server.json": "snapshot_v1.json",
        "fleet/one.txt": "cpuinfo_x86.txt",
        "fleet/other.txt": "lscpu.txt",
    }.items():
        shutil.copy(ROOT / "tests/hal/samples" / sample, tmp_path / name)
    g = Builder()
    embedded = g.Gather(g.normal(100, 32), g.input(np.ones((1, 1), np.int64), ["batch", "tokens"]))
    g.inputs[0].name = g.nodes[0].input[1] = "input_ids"
    (tmp_path / "build").mkdir()
    (tmp_path / "build/demo.onnx").write_bytes(g.model(g.Softmax(nbits(g, embedded, 32, 32))))
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page", [page for page in sorted(PAGES.keys() - PYTHON_ELSEWHERE) if blocks(page, "python")]
)
def test_python(page, folder, configure):
    before = kp.matmul.kernels
    exec("".join(blocks(page, "python")), {})
    assert kp.matmul.kernels == before


@pytest.mark.parametrize(("page", "file"), [("add-a-kernel", "vector.cpp"), ("targets", "scale.cpp")])
def test_a_page_with_a_kernel(page, file, tmp_path):
    (source,) = blocks(page, "cpp")
    (tmp_path / file).write_text(source)
    subprocess.run([sys.executable, "-c", "".join(blocks(page, "python"))], cwd=tmp_path, check=True)


def test_the_table_of_targets_has_them_all():
    rows = re.findall(r"^\| (`.*?`) \|.*\| (\d+) \| [\d, ]+ \|$", text_of("targets"), re.MULTILINE)
    listed = {name.strip("`"): int(priority) for names, priority in rows for name in names.split(", ")}
    assert listed == {name: target.priority for name, target in TARGETS.items()}


@pytest.mark.parametrize(
    "line", [line for line in COMMANDS if re.search(r"(^|\| )kernelpick |^python ", line)]
)
def test_a_command(line, folder, monkeypatch):
    if LONG.match(line):
        parse = argparse.ArgumentParser.parse_known_args

        def parse_only(*arguments):
            args, rest = parse(*arguments)
            args.run = lambda _: 0
            return args, rest

        monkeypatch.setattr(argparse.ArgumentParser, "parse_known_args", parse_only)
        assert main(shlex.split(line)[1:]) == 0
        return
    functions = f'python() {{ {shlex.quote(sys.executable)} "$@"; }}; ssh() {{ cat fleet/other.txt; }}; '
    functions += 'kernelpick() { python -m kernelpick "$@"; }; '
    subprocess.run(["bash", "-o", "pipefail", "-c", functions + line], check=True)


@pytest.mark.parametrize("page", PAGES)
def test_tools_and_examples_exist(page):
    for name in set(
        re.findall(r"(?<![\w/.])(?:tools|examples|tests|\.ci)/[\w./-]*\w(?![\w./-]*[{*])", text_of(page))
    ):
        assert (ROOT / name).exists(), name
        assert not re.fullmatch(r"tools/[\w-]+", name) or os.access(ROOT / name, os.X_OK), name


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    prose = re.sub("```.*?```", "", text_of(page), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^#)]*)#?([^)]*)\)", prose):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists(), file
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], (
                file
            )


def test_the_readme_lists_every_page():
    assert set(re.findall(r"\(docs/([\w-]+)\.md", text_of("README"))) == PAGES.keys() - {"README"}


def test_the_formats_shown_open(tmp_path):
    (snapshot,) = blocks("hardware", "json")
    assert kp.hal.parse(snapshot).features == set(json.loads(snapshot)["features"])
