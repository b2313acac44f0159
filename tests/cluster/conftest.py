import pytest
from harness import wait_for
from lab import Lab


@pytest.fixture(scope="session")
def whole_lab(tmp_path_factory):
    built = Lab(tmp_path_factory.mktemp("lab"), 16)
    yield built
    built.close()


@pytest.fixture
def lab(whole_lab):
    """However a test's runs end, they must leave no process on any host."""
    yield whole_lab
    try:
        wait_for(lambda: not whole_lab.leftovers(), 15)
    finally:
        assert whole_lab.leftovers() == []
