"""A server that has no sign-in: at a terminal, `add` and `authorize` offer to take its key."""

import pytest

from tests.configs import install, servers
from tests.fakes import Reply
from tests.flows.entries import exposed
from tests.flows.terminal import Terminal
from tests.rigging import token

OFFER = "Do you have a key for it?"


@pytest.fixture
def key_only(server):
    for path in ("/.well-known/*", "/register"):
        server.intercept(path, Reply(404))
    return server


def add(machine, server, *more, code=0):
    return Terminal(machine, "add", "acme", server.url, *more, cwd=machine.cwd, code=code)


@pytest.mark.parametrize("open_listing", [False, True])
def test_the_key_is_asked_for_and_stays_out_of_the_config(machine, key_only, open_listing):
    key_only.open_listing, key = open_listing, key_only.issue_token()
    install(machine, "cursor")
    with add(machine, key_only) as terminal:
        terminal.answer(OFFER, "y")
        terminal.answer("Paste the key for acme", key)
    assert key not in terminal.screen
    assert token(machine) == key
    assert servers(machine, "cursor")["acme"]["args"][:2] == ["bridge", "acme"]
    assert exposed(machine, key) == []


def test_with_no_key_the_other_ways_are_named(machine, key_only):
    with add(machine, key_only, code=1) as terminal:
        terminal.answer(OFFER, "")
    assert "--token-endpoint" in terminal.screen
    assert machine.run("list", "--json").json["profiles"] == []


def test_a_rejected_key_leads_to_the_option_for_its_header(machine, key_only):
    with add(machine, key_only, code=1) as terminal:
        terminal.answer(OFFER, "y")
        terminal.answer("Paste the key for acme", "not-this-servers-key")
    assert "--token-header" in terminal.screen
    assert machine.run("list", "--json").json["profiles"] == []


def test_no_key_is_offered_to_someone_who_asked_for_a_sign_in(machine, key_only):
    with add(machine, key_only, "--scope", "notes", code=1) as terminal:
        pass
    assert "offers no OAuth" in terminal.screen
    assert OFFER not in terminal.screen
