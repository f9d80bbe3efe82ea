"""The harness works without authsync, so a failure in the other tests is authsync's."""

import json
import sys

import pytest
import tomlkit

from tests.fakes import FakeServer
from tests.interop.editors import EDITORS, prepare, run_cli, run_session
from tests.interop.model import ScriptedModel, call, say
from tests.machine import eventually

ALLOW = [("notes", "whoami"), ("notes", "search_notes")]


def add_header_entry(editor, path, url, token):
    headers = {"Authorization": f"Bearer {token}"}
    http = {"type": "http", "url": url, "headers": headers}
    key, entry = {
        "claude-code": ("mcpServers", http),
        "codex": ("mcp_servers", {"url": url, "http_headers": headers}),
        "opencode": ("mcp", http | {"type": "remote", "oauth": False}),
        "copilot": ("mcpServers", http | {"tools": ["*"]}),
        "gemini": ("mcpServers", http),
    }[editor.id]
    syntax = tomlkit if path.suffix == ".toml" else json
    config = syntax.loads(path.read_text())
    config[key] = {"notes": entry}
    path.write_text(syntax.dumps(config))


def test_an_editor_calls_tools_with_a_hand_written_header(editor, machine):
    calls_so_far = []
    script = [
        call("whoami"),
        call("search_notes", {"query": "keys"}, before=lambda: calls_so_far.extend(server.calls)),
        say("That was the last line of the script."),
    ]
    with FakeServer() as server, ScriptedModel(*script) as model:
        token = server.issue_token(user="test-account")
        add_header_entry(editor, prepare(editor, machine, model), server.url, token)
        result = run_session(editor, machine, model, allow=ALLOW)

    assert server.calls == [
        ("whoami", {}, token, True),
        ("search_notes", {"query": "keys"}, token, True),
    ]
    assert calls_so_far == server.calls[:1]
    who, notes = model.results
    assert "test-account" in who
    assert "Rotate the staging keys" in notes
    assert model.saw("test-account")
    assert "That was the last line of the script." in result.stdout
    eventually(lambda: not machine.processes(), "the editor's children to exit")


def test_an_editors_own_commands_run_without_a_model(editor, machine):
    with FakeServer() as server, ScriptedModel() as model:
        add_header_entry(editor, prepare(editor, machine, model), server.url, server.issue_token())
        assert "notes" in run_cli(editor, machine, "mcp", "list").output


def test_a_session_that_never_offers_the_tool_fails(machine):
    editor = EDITORS["codex"]
    with ScriptedModel(call("whoami")) as model:
        prepare(editor, machine, model)
        with pytest.raises(AssertionError, match="stopped before"):
            run_session(editor, machine, model)


def start_keyring(machine, session, statement):
    python = (sys.executable, "-c")
    return machine.start(f"import keyring; print({statement})", program=python, env=session.env)


def test_the_keyring_locks_and_unlocks(machine, keyring_session):
    def run(statement):
        return start_keyring(machine, keyring_session, statement).communicate()

    run("keyring.set_password('service', 'user', 'secret')")
    assert keyring_session.secrets() == {("service", "user"): "secret"}
    keyring_session.lock()
    assert "KeyringLocked" in run("keyring.get_password('service', 'user')")[1]
    keyring_session.unlock()
    assert run("keyring.get_password('service', 'user')")[0] == "secret\n"


def test_a_silent_prompter_leaves_the_caller_waiting(machine, keyring_session):
    keyring_session.lock()
    with keyring_session.silent_prompter() as prompter:
        caller = start_keyring(machine, keyring_session, "keyring.get_password('service', 'user')")
        eventually(lambda: prompter.prompts, "a prompt")
        assert caller.poll() is None
