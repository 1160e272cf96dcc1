"""The command `new`: a plug-in package to start from."""

from __future__ import annotations

import argparse
import keyword
import re
import shlex
from pathlib import Path
from string import Template
from typing import Any

from kernelpick._cli.output import harmless

# Each file that is written, and its template.
_FILES = {
    ".gitignore": "gitignore",
    "asv.conf.json": "asv.conf.json",
    "asv_machine.py": "asv_machine.py",
    "benchmarks/__init__.py": "settings.py",
    "benchmarks/kernels.py": "benchmark.py",
    "pyproject.toml": "pyproject.toml",
    "setup.py": "setup.py",
    "src/$package/__init__.py": "__init__.py",
    "src/$package/kernels.cpp": "kernels.cpp",
    "tests/test_kernels.py": "test.py",
}


def add_commands(commands: argparse._SubParsersAction[Any]) -> None:
    parser = commands.add_parser("new", help="write a small plug-in package to start from")
    parser.add_argument("folder", metavar="NAME", type=Path, help="a new folder, whose name is the package's")
    parser.set_defaults(run=_new)


def _new(args: argparse.Namespace) -> int:
    from kernelpick._cli.clashes import check_is_free

    folder: Path = args.folder
    package = folder.name.replace("-", "_")
    if not re.fullmatch(r"[A-Za-z](\w*[A-Za-z0-9])?", package, re.ASCII) or keyword.iskeyword(package):
        raise ValueError(
            f"{folder.name!r} cannot name a package; use letters, digits, - and _, as in my-kernels"
        )
    check_is_free(package)
    if folder.exists() and any(folder.iterdir()):
        raise ValueError(f"{folder} exists already, and is not empty")

    for name, source in _FILES.items():
        template = Path(__file__).with_name("template") / f"{source}.txt"
        file = folder / Template(name).substitute(package=package)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(Template(template.read_text()).substitute(package=package, project=folder.name))

    where = shlex.quote(str(folder.absolute()))
    steps = [
        f"pip install --editable {shlex.quote(f'{folder.absolute()}[develop]')}",
        f"kernelpick verify {package}.axpy",
        f"kernelpick explain {package}.axpy 1000 1000",
        f"cd {where}",
        "pytest",
        "pip wheel --no-deps --wheel-dir dist .",
        "asv run",
    ]
    history = [
        'git init && git add . && git commit --message "Add axpy"',
        "asv run --set-commit-hash HEAD",
        "asv publish",
    ]
    print(harmless("\n  ".join([f"Wrote the op {package}.axpy and its kernels. Next:", *steps])))
    print("\n  ".join(["To keep each commit's results, and draw them:", *history]))
    return 0
