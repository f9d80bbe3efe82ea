"""A server that has no sign-in: at a terminal, `add` and `authorize` offer to take its key."""

import pytest

from tests.configs import install, servers
from tests.fakes import Reply, tool
from tests.fakes.household import take_key_from
from tests.flows.entries import exposed
from tests.flows.terminal import Terminal
from tests.rigging import token

OFFER = "or press Enter if you have none"


@pytest.fixture
def key_only(server):
    for path in ("/.well-known/*", "/register"):
        server.intercept(path, Reply(404))
    return server


@pytest.fixture
def forbidding(key_only):
    """It answers 403 where most servers answer 401."""

    def answer(request):
        reply = key_only.normally(request)
        return Reply(403) if reply.status == 401 else reply

    key_only.open_listing = False
    key_only.intercept("/mcp", answer)
    return key_only


@pytest.fixture
def refused_call(machine, key_only):
    """A profile of a server that seemed to need nothing, until its one tool was called."""
    key_only.tools = [tool("send_mail", read_only=False)]
    machine.run("add", "acme", key_only.url)
    assert "wants a credential" in machine.run("call", "acme", "send_mail", code=3).stderr
    return key_only


def add(machine, server, *more, code=0):
    return Terminal(machine, "add", "acme", server.url, *more, cwd=machine.cwd, code=code)


def state(machine):
    return machine.run("list", "--json", code=None).json["profiles"][0]["state"]


@pytest.mark.parametrize("open_listing", [False, True])
def test_the_key_is_asked_for_and_stays_out_of_the_config(machine, key_only, open_listing):
    key_only.open_listing, key = open_listing, key_only.issue_token()
    install(machine, "cursor")
    with add(machine, key_only) as terminal:
        terminal.answer(OFFER, f" Authorization: Bearer {key}" if open_listing else key)
    assert key not in terminal.screen
    assert token(machine) == key
    assert servers(machine, "cursor")["acme"]["args"][:2] == ["bridge", "acme"]
    assert exposed(machine, key) == []


def test_with_no_key_the_other_ways_are_named(machine, key_only):
    with add(machine, key_only, code=1) as terminal:
        terminal.answer(OFFER, "")
    assert "--token-endpoint" in terminal.screen
    assert machine.run("list", "--json").json["profiles"] == []


def test_a_rejected_key_leads_to_the_option_for_its_header_which_asks_again(machine, key_only):
    take_key_from(key_only, lambda request: request.headers.get("X-Key"))
    key = key_only.issue_token()
    with add(machine, key_only, code=1) as terminal:
        terminal.answer(OFFER, key)
    assert "--token-header" in terminal.screen
    assert machine.run("list", "--json").json["profiles"] == []
    with add(machine, key_only, "--token-header", "X-Key") as terminal:
        terminal.answer("Paste the key for acme", key)
    assert token(machine) == key


def test_no_key_is_offered_to_someone_who_asked_for_a_sign_in(machine, key_only):
    with add(machine, key_only, "--scope", "notes", code=1) as terminal:
        pass
    assert "offers no OAuth" in terminal.screen
    assert OFFER not in terminal.screen


def test_a_server_that_answers_403_is_offered_a_key_too(machine, forbidding):
    for command in (("add", "acme"), ("diagnose",), ("authorize", "--dry-run")):
        assert "--token-stdin" in machine.run(*command, forbidding.url, code=1).output
    wrong = machine.run("add", "acme", forbidding.url, "--token-stdin", stdin="wrong", code=1)
    assert "Check the token" in wrong.stderr
    with add(machine, forbidding) as terminal:
        terminal.answer(OFFER, key := forbidding.issue_token())
    assert token(machine) == key


def test_a_dry_run_promises_no_sign_in_that_the_server_does_not_publish(machine, key_only):
    key_only.open_listing = False
    assert "need a key" in machine.run("add", "acme", key_only.url, "--dry-run").stdout


def test_after_a_refused_call_authorize_wants_a_key(machine, refused_call):
    assert "--token-stdin" in machine.run("authorize", "acme", code=1).stderr
    machine.run("status", code=3)
    with Terminal(machine, "authorize", "acme", cwd=machine.cwd) as terminal:
        terminal.answer(OFFER, refused_call.issue_token())
    machine.run("call", "acme", "send_mail")
    assert state(machine) == "valid"


def test_a_refusal_that_no_tool_can_check_leads_to_authorize(machine, refused_call):
    assert "Run `authsync authorize acme`" in machine.run("diagnose", "--fix").stdout


def test_giving_a_rejected_key_again_does_not_make_it_healthy(machine, refused_call):
    give = ("authorize", "acme", "--token-stdin")
    machine.run(*give, stdin="not-this-servers-key")
    machine.run("call", "acme", "send_mail", code=3)
    machine.run(*give, stdin="not-this-servers-key")
    assert state(machine) != "valid"
    machine.run(*give, stdin=refused_call.issue_token())
    assert state(machine) == "valid"


@pytest.mark.parametrize(
    "before",
    [("add", "acme", "URL", "--token"), ("add", "acme", "URL"), ("add", "acme"), ("authorize",)],
)
def test_a_key_that_is_typed_as_an_argument_is_not_said_back(machine, server, before):
    key = "sk-Good7fQ2xLm9Zr4TbW8cVn31"
    said = machine.run(*(server.url if e == "URL" else e for e in before), key, code=2).output
    assert key not in said
    assert "--token-stdin" in said or "--token" not in before
