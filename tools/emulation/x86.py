"""This machine's own Python and build, to run on an older x86 CPU."""

import json
from pathlib import Path

from emulation.host import PROJECT, run, say
from emulation.launcher import Guest

_DESCRIBE = """
import json, site, sys
print(json.dumps([sys.executable, "%d.%d" % sys.version_info[:2], site.getsitepackages()]))
"""


def guest(python: str | None) -> Guest:
    if python is None:
        say("Bringing .venv up to date")
        run([PROJECT / "tools/setup", "test"], "build into .venv")
        python = str(PROJECT / ".venv/bin/python")
    executable, version, sites = json.loads(run([python, "-c", _DESCRIBE], f"run {python}"))
    # The oldest profile, whatever OpenBLAS was told about the real CPU.
    env = {"OPENBLAS_CORETYPE": "NEHALEM"}
    return Guest(Path(executable).resolve(), version, tuple(map(Path, sites)), None, env)
