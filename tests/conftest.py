import itertools
import os

import pytest
import sanitized
from hypothesis import HealthCheck, settings

import kernelpick as kp

# Set before any test module calls an op, so that a developer's own tuning changes no choice.
os.environ["KERNELPICK_TUNING"] = "off"

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

_numbers = itertools.count()


def pytest_addoption(parser):
    parser.addoption("--sanitizer", choices=["address", "thread"], help="set by tools/sanitize")


def pytest_ignore_collect(collection_path, config):
    return sanitized.leaves_out(collection_path, config) or None


def pytest_collection_modifyitems(config, items):
    if config.getoption("sanitizer"):  # this file then takes as long as all the others, so it starts first
        items.sort(key=lambda item: item.path.name != "test_verify.py")


def pytest_configure(config):
    sanitized.require_its_build(config)


@pytest.fixture
def register():
    """Registers kernels, and removes them after the test."""
    added = set()

    def add(op, function, name="mine", **fields):
        op.register(name=name, **fields)(function)
        added.add((op, name))

    yield add
    for op, name in added:
        if any(kernel.name == name for kernel in op.kernels):
            op.unregister(name)


@pytest.fixture
def define():
    """Defines ops under fresh names."""
    return lambda check, **fields: kp.define_op(f"tests.op{next(_numbers)}", check, **fields)


@pytest.fixture
def configure():
    yield kp.configure
    kp.configure(disable=None, exclude=None, threads=None, mode=None)


@pytest.fixture(scope="session", autouse=True)
def _keep_the_users_cache_clean(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield
