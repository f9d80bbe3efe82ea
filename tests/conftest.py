import signal

import pytest

from tests.fakes import FakeServer
from tests.machine import Machine


def pytest_configure():
    # A background job ignores SIGINT, and nohup SIGHUP. The commands under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture
def machine(tmp_path):
    made = Machine(tmp_path)
    yield made
    made.close()


@pytest.fixture
def server():
    with FakeServer() as running:
        yield running
