import pytest

from tests.fakes import FakeServer
from tests.machine import Machine


@pytest.fixture
def machine(tmp_path):
    made = Machine(tmp_path)
    yield made
    made.close()


@pytest.fixture
def server():
    with FakeServer() as running:
        yield running
