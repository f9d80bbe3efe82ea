"""Daily use: kinds of credential, and listing, renaming, disabling and renewing profiles."""

from unittest.mock import ANY
from urllib.parse import unquote

import pytest

from tests.bridge.editor import start, text
from tests.configs import CONFIGS, bearer, config_path, install, servers, sign_in
from tests.daemon import helpers as daemon
from tests.fakes import FakeServer, html_reply, tool
from tests.fakes.household import take_key_from, without_oauth
from tests.rigging import token
from tests.signing_in import saved_files


def warnings(machine):
    report = machine.run("diagnose", "--json").json
    assert report["verified"]
    return [each["message"] for each in report["checks"] if each["status"] == "warn"]


@pytest.mark.parametrize("options", [[], ["--no-auth"]])
def test_an_open_server_is_healthy_with_no_credential(machine, server, options):
    without_oauth(server).refusal = "none"
    originals = install(machine)
    sign_in(machine, server, *options)
    assert servers(machine, "cursor")["acme"] == {"url": server.url}
    assert warnings(machine) == []
    assert text(start(machine).call("whoami")) == "anonymous"
    assert not any("Authorization" in each.headers for each in server.requests)
    assert machine.run("logout", "acme", "--json").json["warnings"] == []
    assert {path: path.read_bytes() for path in originals} == originals


def test_a_server_that_only_lists_for_anyone_is_not_taken_for_open(machine, server):
    assert "--token-stdin" in sign_in(machine, without_oauth(server), code=1).stderr
    assert "needs a credential" in sign_in(machine, server, "--no-auth", code=1).stderr


@pytest.mark.parametrize("option", ["--token-header", "--token-query"])
def test_a_key_goes_where_the_server_wants_it(machine, server, option):
    take_key_from(
        server,
        lambda r: r.headers.get("Pass") if option == "--token-header" else r.query.get("Pass"),
    )
    originals = install(machine)
    for _ in range(2):
        key = server.issue_token()
        machine.run(
            "authorize", server.url, "--name", "acme", "--token-stdin", option, "Pass", stdin=key
        )
    assert warnings(machine) == []
    assert text(start(machine).call("whoami")) == "demo"
    machine.run("sync", "--delivery", "cursor=header")
    assert servers(machine, "cursor")["acme"].get("headers") == (
        {"Pass": key} if option == "--token-header" else None
    )
    machine.run("logout", "acme")
    assert {path: path.read_bytes() for path in originals} == originals


@pytest.fixture
def adopted(machine, server):
    """Signed in, with an entry of ours in Gemini CLI and one of the user's replaced in Cursor."""
    theirs = {"url": server.url, "headers": {"Authorization": "Bearer their-own-token"}}
    path = machine.write(CONFIGS["cursor"][0], {"mcpServers": {"theirs": theirs}})
    originals = install(machine, "gemini") | {path: path.read_bytes()}
    return lambda: sign_in(machine, server, "--replace") and originals


def test_rename_needs_no_sign_in_and_frees_the_old_name(machine, server, keyring, adopted):
    originals = adopted()
    machine.run("rename", "acme", "work")
    assert set(servers(machine, "gemini")) == {"mine", "work"}
    assert len(server.requests_to("/device_authorization")) == 1
    with FakeServer() as other:
        sign_in(machine, other)
        machine.run("refresh")
        assert server.accepts(bearer(servers(machine, "cursor")["theirs"]))
        assert "already a profile" in machine.run("rename", "acme", "Work", code=2).stderr
        assert "another server named mine" in machine.run("rename", "acme", "mine", code=2).stderr
        assert machine.run("logout", "--all", "--json").json["ok"]
    assert {path: path.read_bytes() for path in originals} == originals
    assert not keyring.items()


@pytest.mark.parametrize(
    ("broken", "said"), [("gemini", "Nothing was renamed."), ("cursor", "acme is now work.")]
)
def test_rename_says_whether_a_broken_config_stopped_it(machine, server, broken, said):
    install(machine, "gemini")
    sign_in(machine, server)
    machine.write(CONFIGS[broken][0], "{ broken")
    assert said in machine.run("rename", "acme", "work", code=1).stdout
    [profile] = machine.run("list", "--json", code=None).json["profiles"]
    assert (profile["name"] == "work") == (broken == "cursor")


def test_rename_says_so_if_the_keyring_keeps_the_old_item(machine, server, keyring):
    sign_in(machine, server)
    [old_item] = keyring.items()
    keyring.fail("locked", at=f"delete {unquote(old_item.name)}")
    assert "keyring still holds" in machine.run("rename", "acme", "work", code=1).output
    keyring.recover()
    machine.run("rename", "acme", "work")
    assert not old_item.exists()
    machine.run("refresh", "work")
    assert len(server.requests_to("/device_authorization")) == 1


def test_a_disabled_profile_leaves_the_editors_and_stays_signed_in(machine, server, clock, adopted):
    originals = adopted()
    machine.run("disable", "acme")
    gemini = config_path(machine, "gemini")
    assert gemini.read_bytes() == originals[gemini]
    assert set(servers(machine, "cursor")["theirs"]) == {"command", "args"}
    assert machine.run("list", "--json").json["profiles"][0]["state"] == "disabled"
    clock.move(301)
    daemon.start(machine)
    daemon.await_log(machine, "token.rotated")
    machine.run("enable", "acme")
    assert bearer(servers(machine, "cursor")["theirs"]) == token(machine)
    assert machine.run("list").stdout.splitlines()[1].split() == [
        "acme",
        "Demo",
        "valid",
        "3",
        ANY,
        "cursor,",
        "gemini",
    ]


def test_a_dry_run_names_the_flow_and_the_files(machine, server):
    install(machine, "gemini")
    before = saved_files(machine)
    event = sign_in(machine, server, "--dry-run", "--json").json
    assert (event["flow"], [each["host"] for each in event["files"]]) == ("device", ["gemini"])
    assert saved_files(machine) == before
    assert not server.requests_to("/register")


def test_a_bare_authorize_renews_all_that_are_signed_out(machine, server):
    for name in ("one", "two"):
        sign_in(machine, server, name=name)
    server.revoke_grants()
    machine.run("refresh", code=3)
    machine.run("login")
    machine.run("doctor")


def test_uninstall_asks_first_and_keeps_what_it_needs_to_finish(machine, server, signed_in):
    assert "--yes" in machine.run("uninstall", code=2).stderr
    with server.intercept("/revoke", html_reply(status=503)):
        machine.run("uninstall", "--yes", code=1)
    machine.run("uninstall", "--yes")
    assert not server.accepts(server.access_tokens[0])
    assert [path.name for path in saved_files(machine)] == [".gitignore"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("stauts", "status"),
        ("status acem", "acme"),
        ("sync --dryrun", "--dry-run"),
        ("authorize liner", "linear"),
        ("tools acme whoamy", "whoami"),
    ],
)
def test_a_near_miss_gets_a_suggestion(machine, signed_in, typed, meant):
    assert f"Did you mean `{meant}`?" in machine.run(*typed.split(), code=2).stderr


def test_a_tools_parameters_are_shown_and_type_the_arguments_of_a_call(machine, server):
    properties = {
        "code": {"type": "string", "description": "A postcode."},
        "limit": {"type": "integer"},
    }
    server.add_tool(
        tool("find") | {"inputSchema": {"properties": properties, "required": ["code"]}}
    )
    sign_in(machine, server)
    assert "code   string   required  A postcode." in machine.run("tools", "acme", "find").stdout
    machine.run("call", "acme", "find", "code=01234", "limit=5", "note=a=b c")
    assert server.calls[-1].arguments == {"code": "01234", "limit": 5, "note": "a=b c"}
    machine.run("call", "acme", "find", "code=12")
    assert server.calls[-1].arguments == {"code": "12"}


def test_a_hint_is_shown_once(machine, server):
    install(machine, "cursor")
    assert ["may need a reload" in sign_in(machine, server).stdout for _ in range(2)] == [
        True,
        False,
    ]


def test_diagnose_leads_with_what_is_wrong_and_folds_the_rest(machine, server):
    with FakeServer() as broken:
        sign_in(machine, server, name="a-well-one")
        sign_in(machine, broken, name="broken")
        broken.revoke_grants()
        lines = machine.run("diagnose", code=1).stdout.splitlines()
        assert lines[0] == "broken"
        assert len([each for each in lines if "a-well-one" in each]) == 1
        assert "The clock agrees" in machine.run("diagnose", "--verbose", code=1).stdout


def test_a_plugin_that_was_installed_from_a_folder_can_be_signed_in_to_by_name(machine, server):
    install(machine, "cursor")
    machine.run("plugin", "init", "acme", "--url", server.url)
    machine.run("plugin", "install", "./acme", "--host", "cursor")
    assert server.url in machine.run("authorize", "acme").stderr
    assert server.accepts(token(machine))
