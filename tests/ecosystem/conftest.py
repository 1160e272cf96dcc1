import pytest


def pytest_configure(config):
    config.addinivalue_line("markers", "torch: needs PyTorch, and is skipped without it")


@pytest.fixture(scope="session")
def torch():
    """A fixture, so that collecting the tests does not pay for the import."""
    return pytest.importorskip("torch")
