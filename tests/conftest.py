import signal
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness", "checks", "fleet")

# Children inherit a signal that is ignored, as under nohup, but not a handler.
for number in signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGTSTP:
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.fixture
def live_file():
    """For a result that is watched while it grows. On a slow disk, psbench saves it seldom."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder, "r.json")


def pytest_sessionfinish(session, exitstatus):
    """CTest runs each file by itself, and a sanitizer's selection may leave nothing of one."""
    if exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and session.config.getoption("markexpr"):
        session.exitstatus = pytest.ExitCode.OK
