"""Profiles travel to a second machine, where one `authorize` makes them work."""

import re
import shutil
import subprocess

import pytest

from tests import local
from tests.configs import install, servers, sign_in
from tests.fakes.machines import SECRET, MachineGrants
from tests.flows.entries import last_call
from tests.flows.terminal import Terminal
from tests.machine import Machine
from tests.rigging import FakeKeyring, token
from tests.test_guides import ROOT, run_line

PROFILES = ".config/authsync/profiles"


@pytest.fixture
def machines(machine, launcher):
    """Two machines with an editor each, and their files in the usual places."""
    second = Machine(machine.root / "second", launcher)
    for each in (machine, second):
        del each.env["AUTHSYNC_HOME"]
        install(each, "claude-code")
    yield machine, second
    second.close()


def share(first, second):
    """Copy the profiles, and link each file as GNU Stow would."""
    shutil.copytree(first.home / PROFILES, kept := second.home / "dotfiles")
    (second.home / PROFILES).mkdir(parents=True)
    for each in kept.iterdir():
        assert str(first.home) not in each.read_text()
        (second.home / PROFILES / each.name).symlink_to(each)


def test_the_guide_works_as_written(machines, server):
    first, second = machines
    sign_in(first, server)
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/dotfiles.md").read_text(), re.DOTALL)
    for machine, block in zip((first, second, first), blocks, strict=True):
        if machine is second:
            shutil.copytree(first.home / "dotfiles", second.home / "dotfiles")
        for line in block.splitlines():
            if line.startswith("authsync "):
                run_line(machine, line)
            else:
                subprocess.run(["sh", "-c", line], env=machine.env, check=True)
    assert "acme" in servers(second, "claude-code")
    assert token(first) != token(second)
    assert all(server.accepts(token(each)) for each in machines)


def test_the_guides_link_is_refused_where_there_are_profiles_already(machines, server):
    machine = machines[1]
    sign_in(machine, server)
    [link] = set(re.findall(r"(?m)^ln .*", (ROOT / "docs/dotfiles.md").read_text()))
    assert subprocess.run(["sh", "-c", link], env=machine.env, check=False).returncode
    assert [each.name for each in (machine.home / PROFILES).iterdir()] == ["acme.toml"]


def test_a_machine_with_no_keyring_does_not_switch_off_the_next_ones(machines, server):
    first, second = machines
    sign_in(first, server)
    share(first, second)
    keyring = FakeKeyring(second)

    second.run("authorize")

    assert keyring.holds(server.refresh_tokens[1])


def test_paths_follow_the_home_and_links_stay(machines, server):
    first, second = machines
    for each in machines:
        (each.home / "work").mkdir()
    sign_in(first, server, "--dir", first.home / "work")
    share(first, second)
    second.run("authorize")
    assert list(second.read_json(".claude.json")["projects"]) == [str(second.home / "work")]

    second.run("sync", "acme", "--read-only")
    assert (second.home / PROFILES / "acme.toml").is_symlink()
    kept = (second.home / "dotfiles/acme.toml").read_text()
    assert 'dirs = ["~/work"]' in kept
    assert "read_only = true" in kept
    second.run("logout", "acme")
    assert (second.home / "dotfiles/acme.toml").read_text() == kept


@pytest.fixture
def with_keys(machines, server):
    """The second machine, with a key's profile, one with a secret header, and a sign-in's."""
    first, second = machines
    key = server.issue_token()
    sign_in(first, server, name="signed")
    for name, more in (("basic", ()), ("gateway", ("--secret-header", "X-Gate"))):
        stdin = key + "\nfirst-gate" * bool(more)
        first.run("authorize", server.url, "--name", name, "--token-stdin", *more, stdin=stdin)
    share(first, second)
    assert not any(key in each.read_text() for each in (second.home / "dotfiles").iterdir())
    return second


@pytest.mark.slow
def test_one_authorize_asks_for_each_key_and_secret(with_keys, server):
    keys = {name: server.issue_token(name) for name in ("basic", "gateway")}
    with Terminal(with_keys, "authorize", "--no-browser", cwd=with_keys.cwd) as terminal:
        for name, key in keys.items():
            terminal.answer(f"Paste the key for {name}", key)
        terminal.answer("Paste the secret x-gate for gateway", "second-gate")
    assert {name: token(with_keys, name) for name in keys} == keys
    assert server.accepts(token(with_keys, "signed"))
    with_keys.run("call", "gateway", "whoami")
    assert last_call(server).headers["X-Gate"] == "second-gate"


@pytest.mark.slow
def test_with_no_terminal_it_names_a_command_for_each_key(with_keys, server):
    said = with_keys.run("authorize", code=3).stderr
    assert server.accepts(token(with_keys, "signed"))
    basic, gateway = re.findall(r"`(authsync authorize \w+ --token-stdin)`", said)
    with_keys.run(*basic.split()[1:], stdin=server.issue_token())
    with_keys.run(*gateway.split()[1:], stdin=f"{server.issue_token()}\nsecond-gate")
    with_keys.run("diagnose")


@pytest.mark.slow
def test_a_local_server_gets_this_machines_paths_and_secret(machines):
    first, second = machines
    for each in machines:
        (each.home / "data").mkdir()
    data = first.home / "data"
    local.add(first, "--cwd", data, "--env", f"DATA={data}", arguments=(f"--in={data}", "~/as-is"))
    share(first, second)
    [command] = re.findall(r"`authsync (.*?)`", second.run("authorize", code=3).stderr)
    second.run(*command.split(), env={"API_TOKEN": "the-second-secret"})

    seen = local.about(local.opened(second, servers(second, "claude-code")["acme"]))
    data = str(second.home / "data")
    assert (seen["cwd"], seen["env"]["DATA"]) == (data, data)
    assert seen["args"] == [f"--in={data}", "~/as-is"]
    assert seen["env"]["API_TOKEN"] == "the-second-secret"


@pytest.mark.slow
def test_a_clients_secret_is_asked_for_and_never_guessed_to_be_for_a_profile(machines, server):
    first, second = machines
    sign_in(first, server, name="a-person")
    MachineGrants(server)
    env = {"AUTHSYNC_CLIENT_SECRET": SECRET}
    sign_in(first, server, "--flow", "client-credentials", "--client-id", "ci", env=env)
    share(first, second)
    assert "Name its profile" in second.run("authorize", env=env, code=2).stderr
    with Terminal(second, "authorize", "acme", cwd=second.cwd) as terminal:
        terminal.answer("Client secret: ", SECRET)
    assert server.accepts(token(second))


def test_an_editors_own_limits_travel_and_no_absent_editor_is_made_up(machines, server):
    machine, second = machines
    entry = f'[mcp_servers.acme]\nurl = "{server.url}"\ndisabled_tools = ["delete_notes"]\n'
    machine.write(".codex/config.toml", entry)
    machine.write(".claude.json", {"mcpServers": {"tool": local.entry(API_TOKEN=local.TOKEN)}})
    machine.run("import", "--yes")
    share(machine, second)
    (second.home / ".claude.json").unlink()
    second.write(".codex/config.toml", "")

    missing = second.run("authorize", code=3)
    assert "1 of 2 servers are ready" in missing.stdout
    assert missing.stderr.splitlines()[-1].startswith("authsync: tool: ")
    added = second.run("add", "tool", "--secret", "API_TOKEN", stdin=local.TOKEN)
    assert "It is for Claude Code, not found here" in added.stdout
    assert not (second.home / ".claude.json").exists()
    editor = local.opened(second, servers(second, "codex")["acme-authsync"])
    assert "denied" in str(editor.call("delete_notes"))
