import pytest

from tests.rotation.rigging import Clock, FakeKeyring


@pytest.fixture
def clock(machine):
    return Clock(machine)


@pytest.fixture
def keyring(machine):
    return FakeKeyring(machine)
