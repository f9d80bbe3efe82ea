import pytest

from tests.bridge.editor import ERAS
from tests.configs import sign_in


@pytest.fixture(params=ERAS)
def era(request):
    return request.param


@pytest.fixture
def signed_in(machine, server):
    """The profile `acme`, with the records of its sign-in wiped."""
    sign_in(machine, server)
    server.requests.clear()
    server.calls.clear()
