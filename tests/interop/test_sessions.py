"""One session of each real editor outlives its tokens, set up by nothing but `authorize`."""

import time

import pytest

from tests.configs import sign_in
from tests.fakes import FakeServer
from tests.interop.editors import prepare, run_session
from tests.interop.model import ScriptedModel, call, say
from tests.machine import eventually

LIFETIME = 8
WITH_DAEMON = {"AUTHSYNC_NO_DAEMON": None}


@pytest.mark.parametrize("daemon", ["--daemon", "--no-daemon"], ids=["daemon", "alone"])
def test_a_session_outlives_three_tokens_and_a_revocation(editor, machine, daemon):
    def outlive_the_token():
        expired = time.time() + LIFETIME
        eventually(lambda: time.time() > expired, "the token's life to end")
        assert not server.accepts(server.calls[-1].token)

    def revoke_the_token():
        server.revoke_access_tokens()

    def search(word, before=None):
        return call("search_notes", {"query": word}, before=before)

    script = [
        search("keys"),
        search("room", outlive_the_token),
        search("plants", outlive_the_token),
        search("staging", outlive_the_token),
        search("review", revoke_the_token),
        say("Done."),
    ]
    # One run has a server of each temper: one that lists its tools for anyone, and a strict one.
    knobs = {"token_lifetime": LIFETIME, "open_listing": daemon == "--daemon"}
    with FakeServer(**knobs) as server, ScriptedModel(*script) as model:
        prepare(editor, machine, model)
        sign_in(machine, server, daemon, env=WITH_DAEMON)
        run_session(editor, machine, model, allow=[("acme", "search_notes")])

    notes = ["staging keys", "Book a room", "office plants", "staging keys", "Book a room"]
    for note, result in zip(notes, model.results, strict=True):
        assert note in result
    ran = [each for each in server.calls if each.name == "search_notes" and each.accepted]
    assert len(ran) == len({each.token for each in ran}) == 5
    assert len(server.requests_to("/device_authorization")) == 1
    assert not any(map(model.saw, server.access_tokens))


def test_a_bridge_that_starts_signed_out_names_the_command_and_then_works(editor, machine):
    script = [
        call("search_notes", {"query": "room"}),
        call("search_notes", {"query": "keys"}, before=lambda: machine.run("authorize", "acme")),
        say("Done."),
    ]
    with FakeServer(open_listing=False) as server, ScriptedModel(*script) as model:
        prepare(editor, machine, model)
        sign_in(machine, server, "--delivery", "bridge", "--no-daemon")
        server.revoke_grants()
        machine.run("refresh", "acme", code=3)
        run_session(editor, machine, model, allow=[("acme", "search_notes")])

    refused, served = model.results
    assert "authsync authorize acme" in refused
    assert "Rotate the staging keys" in served
    eventually(lambda: not machine.processes(), "the bridge to exit with its editor")
