"""`remove` takes a server out of every editor, and keeps a copy of what was the user's."""

import json
import stat

import pytest

from tests import local
from tests.configs import config_path, install, servers, sign_in
from tests.fakes import FakeServer
from tests.fakes.household import run_import
from tests.flows.entries import exposed, keyed, mcp_remote, read, write

MINE = {"command": "my-server"}


def saved(machine):
    path = machine.state / "backups/replaced-values.jsonl"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    return [each for line in path.read_text().splitlines() for each in json.loads(line)["was"]]


@pytest.mark.parametrize("store", ["file", "keyring"])
def test_imported_entries_leave_every_editor_and_are_saved(machine, server, store, request):
    if store == "keyring":
        request.getfixturevalue("keyring")
    key = server.issue_token()
    untouched = install(machine, "claude-code")
    originals = {
        "cursor": keyed(server, key),
        "gemini": mcp_remote(server, "--header", f"Authorization: Bearer {key}"),
        "codex": {"url": server.url, "http_headers": {"Authorization": f"Bearer {key}"}},
    }
    for host, entry in originals.items():
        write(machine, host, notes=entry, mine=MINE)
    run_import(machine)

    assert "--yes" in machine.run("remove", "notes", code=2).stderr
    assert "notes" in read(machine)
    said = machine.run("remove", "notes", "--yes").output
    assert said.count(str(machine.state / "backups/replaced-values.jsonl")) == 1
    assert key not in said
    assert [read(machine, host) for host in originals] == [{"mine": MINE}] * 3
    assert {path: path.read_bytes() for path in untouched} == untouched
    assert exposed(machine, key) == []
    assert machine.run("list", "--json").json["profiles"] == []
    machine.run("uninstall", "--yes")
    assert all(each in saved(machine) for each in originals.values())


def test_a_local_server_is_removed_and_its_entry_is_saved(machine):
    entry = local.entry(f"postgres://me:{local.PASSWORD}@db/shop", API_TOKEN=local.TOKEN)
    write(machine, db=entry, mine=MINE)
    write(machine, "codex", db=entry)
    machine.run("import", "--yes")
    done = machine.run("remove", "db", "--yes", "--json").json
    assert (done["ok"], done["left"]) == (True, [])
    assert (read(machine), read(machine, "codex")) == ({"mine": MINE}, {})
    assert saved(machine).count(entry) == 2
    assert exposed(machine, local.TOKEN) == []


@pytest.mark.slow
def test_removing_an_added_local_server_gives_the_bytes_back(machine):
    written = install(machine, "cursor", "codex")
    local.add(machine)
    machine.run("remove", "acme", "--yes")
    assert {path: path.read_bytes() for path in written} == written


@pytest.mark.slow
def test_a_server_behind_the_toolbox_goes_and_the_toolbox_stays(machine, server):
    entries = {name: keyed(server, server.issue_token(name)) for name in ("one", "two")}
    write(machine, **entries)
    run_import(machine, "--delivery", "toolbox")
    machine.run("remove", "one", "--yes")
    assert list(read(machine)) == ["authsync"]
    assert entries["one"] in saved(machine)
    machine.run("logout", "two")
    assert read(machine) == {"two": entries["two"]}


def test_a_grant_is_revoked_and_other_profiles_stay(machine, server):
    install(machine, "cursor")
    with FakeServer() as other:
        sign_in(machine, other, name="other")
        before = config_path(machine, "cursor").read_bytes()
        sign_in(machine, server)
        done = machine.run("remove", "acme", "--yes", "--json").json
    assert (done["ok"], done["revoked"], done["saved_in"]) == (True, True, None)
    assert config_path(machine, "cursor").read_bytes() == before


def test_another_accounts_entry_and_one_that_leads_elsewhere_now_stay(machine, server):
    second = keyed(server, server.issue_token("bob"))
    write(machine, notes=keyed(server, key := server.issue_token()), second=second)
    write(machine, "gemini", notes=keyed(server, key))
    run_import(machine, "notes")
    by_hand = {"command": "authsync", "args": ["bridge", "notes"]}
    write(machine, "gemini", notes=(elsewhere := {"url": "https://other.test/mcp"}), hand=by_hand)

    said = machine.run("remove", "notes", "--yes").stdout
    assert servers(machine, "cursor") == {"second": second}
    assert servers(machine, "gemini") == {"notes": elsewhere}
    assert "still has the entry second" in said


@pytest.mark.slow
def test_a_config_that_cannot_be_written_is_finished_by_a_second_run(machine, server):
    path = write(machine, notes=(entry := keyed(server, server.issue_token())))
    run_import(machine)
    path.chmod(0o400)
    assert "`authsync remove notes` again" in machine.run("remove", "notes", "--yes", code=1).stdout
    path.chmod(0o600)
    machine.run("remove", "notes", "--yes")
    assert read(machine) == {}
    assert entry in saved(machine)


def test_an_unknown_name_is_refused_before_any_question(machine):
    assert "no profile named notes" in machine.run("remove", "notes", code=2).stderr


@pytest.mark.slow
def test_uninstall_names_each_file_once(machine, server):
    written = install(machine, "cursor", "gemini")
    for name in ("one", "two", "three"):
        sign_in(machine, server, name=name)
    lines = machine.run("uninstall", "--yes").stdout.splitlines()
    assert [sum(str(path) in line for line in lines) for path in written] == [1, 1]
    assert "✓ Logged out of one, three, two, and revoked their grants." in lines
    assert len(lines) == 4


def test_an_entry_that_is_not_ours_is_named_and_left(machine):
    write(machine, mine=MINE)
    said = machine.run("remove", "mine", "--yes", code=2).stderr
    assert str(config_path(machine, "cursor")) in said
    assert read(machine) == {"mine": MINE}
    assert "entry of that name" not in machine.run("remove", "other", "--yes", code=2).stderr
