"""Runs each check in a process of its own, prints its figures, and exits with 1 if any fails. For Linux."""

import argparse
import sys
from fnmatch import fnmatchcase

from soaking import growth, huge, leaks
from soaking.measure import Check, Finding, apart


def all_checks() -> dict[str, Check]:
    parts = {"growth": growth, "leaks": leaks, "huge": huge}
    return {f"{part}.{name}": check for part in parts for name, check in parts[part].checks().items()}


def run(check: Check) -> Finding:
    try:
        return apart(check)
    except Exception as error:  # a crash too
        return Finding(False, f"{type(error).__name__}: {error}")


def main() -> int:
    parser = argparse.ArgumentParser("tools/soak [--python PYTHON]", description=__doc__)
    parser.add_argument("globs", nargs="*", default=["*"], help="such as 'leaks.*'; 'huge.*' needs 12 GB")
    globs, checks = parser.parse_args().globs, all_checks()
    for glob in globs:
        if not any(fnmatchcase(name, glob) for name in checks):
            parser.error(f"no check matches {glob!r}; there are {', '.join(checks)}")
    failed = False
    for name in checks:
        if any(fnmatchcase(name, glob) for glob in globs):
            passed, figures = run(checks[name])
            failed |= not passed
            print(f"{'ok' if passed else 'FAILED':6} {name:46} {figures}", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
