"""asv's build command: makes a commit's wheel, compiling only what differs from the last one built.

asv wipes its own checkout for each commit, so the objects are kept in a second one.
"""

import os
import subprocess
import sys
import tomllib
from pathlib import Path


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def main() -> None:
    tree = Path(os.environ["ASV_ENV_DIR"], "incremental")
    if not tree.exists():
        run("git", "clone", "--shared", "--no-checkout", os.environ["ASV_BUILD_DIR"], tree)
    run("git", "-C", tree, "checkout", "--force", "--detach", os.environ["ASV_COMMIT"])
    run("git", "-C", tree, "clean", "-fdx", "--exclude=/build/objects", "--exclude=/build/bindings.cpp")

    pip = sys.executable, "-m", "pip"
    project = tomllib.loads((tree / "pyproject.toml").read_text(encoding="utf-8"))
    run(*pip, "install", *project["build-system"]["requires"])
    run(*pip, "wheel", "--no-build-isolation", "--no-deps", "-w", os.environ["ASV_BUILD_CACHE_DIR"], tree)


if __name__ == "__main__":
    main()
