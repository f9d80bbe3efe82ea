import os
from types import SimpleNamespace

import pytest

from authsync.remote.oauth import device
from tests.signin.agentstack_server import AgentStack
from tests.signin.helpers import Session


@pytest.fixture
def session(machine, monkeypatch):
    """This process takes on the machine's environment, so it cannot reach the real home."""
    for name in [name for name in os.environ if not name.startswith("PYTEST")]:
        monkeypatch.delenv(name)
    for name, value in machine.env.items():
        monkeypatch.setenv(name, value)
    made = Session(machine)
    monkeypatch.setattr(device, "time", SimpleNamespace(time=made.person.now))
    return made


@pytest.fixture
def agentstack():
    with AgentStack() as running:
        yield running
