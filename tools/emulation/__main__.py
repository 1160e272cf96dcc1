"""Starts tools/emulate or tools/cross-compile, as the first argument says."""

import platform
import sys
from pathlib import Path


def main(tool: str, words: list[str]) -> int:
    # These two come before the imports, which would fail less clearly.
    if sys.version_info < (3, 11):  # noqa: UP036
        print(f"tools/{tool} needs Python 3.11 or later; set PYTHON", file=sys.stderr)
        return 2
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        print(
            f"tools/{tool} needs Linux on x86-64, not {sys.platform} on {platform.machine()}", file=sys.stderr
        )
        return 2

    sys.path[0] = str(Path(__file__).resolve().parents[1])
    from emulation import cli, cross
    from emulation.host import SetupError

    try:
        return cli.main(words) if tool == "emulate" else cross.main(words)
    except (SetupError, OSError) as error:
        print(f"tools/{tool}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
