"""Which test files tools/sanitize runs. Folders named on its command line run whole, but for UNFIT."""

from fnmatch import fnmatch
from pathlib import Path

import pytest

from kernelpick import _native

TESTS = Path(__file__).parent

# They cap the address space, in which a sanitizer then fails before the code under test can.
UNFIT = ["hardening/test_out_of_memory.py", "fuzz/test_limits.py"]
UNFIT += ["hardening/test_thread_placement.py"]  # a sanitizer's frames outgrow its small stack

NOT_FOR_ADDRESS = [
    # These run no kernel.
    *["hal/test_hal_[!h]*", "fuzz/test_fuzz_text.py", "*/test_arm_choices.py", "*/test_predicates.py"],
    *["api/test_signatures.py", "hardening/test_start_up.py"],
    # These spend minutes on processes, timing or peers, around the calls that the others make.
    *["api/test_commands.py", "ecosystem/*", "examples/*", "exec/*", "manual/*", "tools/*", "tuning/*"],
    *["registry/test_machine_code.py", "registry/test_targets.py"],
]

# The pool, the plan cache, and every op on several threads.
FOR_THREAD = [f"*/test_{name}.py" for name in ("threads", "plan_cache", "interrupts", "observation")]


def leaves_out(path, config):
    sanitizer = config.getoption("sanitizer")
    if not (sanitizer and path.match("test_*.py")):
        return False

    def among(globs):
        return any(fnmatch(path.relative_to(TESTS).as_posix(), glob) for glob in globs)

    if config.args_source is pytest.Config.ArgsSource.ARGS:
        return among(UNFIT)
    return not among(FOR_THREAD) if sanitizer == "thread" else among(UNFIT + NOT_FOR_ADDRESS)


def require_its_build(config):
    """Any other build would pass without being checked."""
    if sanitizer := config.getoption("sanitizer"):
        symbol = {"address": b"__asan_init", "thread": b"__tsan_init"}[sanitizer]
        if symbol not in Path(_native.__file__).read_bytes():
            raise pytest.UsageError(f"{_native.__file__} was built without the {sanitizer} sanitizer")
