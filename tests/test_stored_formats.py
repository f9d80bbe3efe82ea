"""What a release stored opens whole in every later one.

Never regenerate or edit tests/fixtures/format-N. A new format gets a new folder beside it.
"""

import json
import shlex
from pathlib import Path

import pytest

from tests.configs import bearer, servers
from tests.fakes import json_reply
from tests.machine import AUTHSYNC

FORMAT_1 = Path(__file__).parent / "fixtures/format-1"


@pytest.fixture
def stored(machine, server):
    """The machine as that release left it, moved to this test's folder and server."""
    places = {
        "http://127.0.0.1:1": server.base,
        "/MACHINE": machine.root,
        "/INSTALL/authsync headers": f"{shlex.quote(AUTHSYNC)} headers",
        "/INSTALL/authsync": AUTHSYNC,
    }
    for source in filter(Path.is_file, FORMAT_1.rglob("*")):
        text = source.read_text()
        for mark, place in places.items():
            text = text.replace(mark, str(place))
        machine.write(Path("..") / source.relative_to(FORMAT_1), text).chmod(0o600)
    return lambda name: json.loads(next((FORMAT_1 / "authsync-home").glob(name)).read_text())


def test_profiles_credentials_snapshots_and_receipts_open(machine, stored):
    acme, personal = machine.run("status", "--json").json["profiles"]
    assert (acme["who"], acme["scopes"], acme["project"]) == (
        "Demo <demo@example.com>",
        ["notes"],
        "7",
    )
    assert {(e["host"], e["entry"], e["delivery"], e["in_sync"]) for e in acme["hosts"]} == {
        ("codex", "acme", "helper", True),
        ("cursor", "theirs", "header", True),
        ("gemini", "acme", "bridge", True),
    }
    assert (len(acme["cached_copies"]), personal["owns_cached_copies"]) == (1, False)
    token = stored("credentials/personal.json")["access_token"]
    assert machine.run("token", "personal").stdout.strip() == token
    listed = machine.run("capabilities", "acme", "--json").json["actions"]
    assert listed == stored("snapshots/acme.json")["actions"]
    assert "cursor" in machine.run("plugin", "list", code=None).stdout.lower()


def test_hooks_read_the_status_file_and_names_index(machine, stored):
    call = {"tool_name": "mcp__acme__acme_execute", "tool_input": {"action": "billing.read"}}
    said = machine.run("hook", "before-call", "--host", "codex", stdin=json.dumps(call)).stdout
    assert "needs billing" in said


def test_the_grant_rotates_and_the_ledger_restores(machine, server, stored):
    server.intercept("/token", json_reply({"access_token": "a-new-token", "expires_in": 3600}))
    machine.run("refresh", "acme")
    [sent] = server.requests_to("/token")
    assert sent.form["refresh_token"] == stored("secrets/acme.*.json")["refresh_token"]
    assert sent.form["client_id"] == stored("credentials/acme.json")["grant"]["client"]["id"]
    assert bearer(servers(machine, "cursor")["theirs"]) == "a-new-token"
    machine.run("logout", "acme")
    assert servers(machine, "cursor")["theirs"]["headers"] == {
        "Authorization": "Bearer ${env:MINE}"
    }
    assert set(servers(machine, "gemini")) == {"mine", "personal"}
    assert set(servers(machine, "codex")) == {"mine"}
