"""`import`: every kind of server moves in under its own name, and nothing is lost on the way."""

import json
import signal

import pytest

from tests.bridge.editor import text
from tests.configs import CONFIGS, bearer, install, servers
from tests.fakes import FakeServer, html_reply, oauth_error
from tests.fakes.household import NAMES, Household, run_import, take_key_from
from tests.flows.entries import keyed, opened, results, write
from tests.rigging import files_holding, token
from tests.signing_in import saved_files


@pytest.mark.slow
def test_seven_servers_move_in_and_uninstall_gives_back_every_byte(machine):
    with Household(machine) as home:
        daemon = {"AUTHSYNC_NO_DAEMON": None}
        assert results(run_import(machine, env=daemon)) == dict.fromkeys(NAMES, "imported")
        for host in ("cursor", "claude-code", "codex"):
            names = [each.removesuffix("-authsync") for each in servers(machine, host)]
            assert sorted(each for each in names if each != "local") == sorted(NAMES)
        report = machine.run("diagnose", "--json").json
        assert report["verified"]
        assert [each for each in report["checks"] if each["status"] == "warn"] == []
        for name in set(NAMES) - {"open"}:
            assert machine.run("call", name, "whoami").stdout == f"{name}\n"
        assert run_import(machine) == {}
        machine.run("plugin", "install", "--host", "cursor")

        machine.run("uninstall", "--yes")
        assert {path: path.read_bytes() for path in home.originals} == home.originals
        assert set(files_holding(machine, "fake-secret-")) <= set(home.originals)
        assert not machine.processes()
        assert not list(machine.home.rglob("plugin.json"))


@pytest.mark.parametrize(("options", "code"), [((), 2), (("--dry-run",), 0)])
def test_the_plan_shows_no_secret_makes_no_request_and_changes_nothing(machine, options, code):
    with Household(machine) as home:
        before = saved_files(machine)
        said = machine.run("import", *options, code=code).stdout
        assert all(name in said for name in (*NAMES, "--no-spread"))
        assert "fake-secret" not in said
        assert not any(server.requests for server in home.servers.values())
        assert saved_files(machine) == before


@pytest.mark.parametrize("fault", ["down", "denied", "unset", "clash"])
def test_one_failure_leaves_its_entry_and_a_second_import_finishes(machine, server, fault):
    with FakeServer() as other:
        key = other.issue_token()
        bad = keyed(other, "${env:KEY}") if fault == "unset" else {"url": other.url}
        write(machine, good={"url": server.url})
        name = "good" if fault == "clash" else "bad"  # a second server of that name, denied
        write(machine, "gemini", **{name: bad})
        outage = html_reply(status=503) if fault == "down" else oauth_error("access_denied")
        with other.intercept("*" if fault == "down" else "/token", outage):
            run_import(machine, code=1)
        assert servers(machine, "gemini")[name] == bad
        assert server.accepts(bearer(servers(machine, "cursor")["good"]))

        second = "good-2" if fault == "clash" else "bad"
        assert results(run_import(machine, env={"KEY": key})) == {second: "imported"}
        assert machine.run("diagnose", "--json").json["verified"]


@pytest.mark.real_start
def test_ctrl_c_leaves_the_waiting_servers_entry_alone(machine, server):
    server.auto_approve = False
    with FakeServer() as first:
        write(machine, first={"url": first.url}, second={"url": server.url})
        process = machine.start("import", "--yes", "--json")
        while (event := json.loads(process.stdout.readline()))["profile"] != "second":
            assert event["profile"] == "first"
        process.send_signal(signal.SIGINT)
        machine.finish(process, code=1)
        assert servers(machine, "cursor")["second"] == {"url": server.url}
        server.auto_approve = True
        assert results(run_import(machine)) == {"second": "imported"}


@pytest.mark.parametrize("second", ["work", "acme"])
def test_two_keys_for_one_url_are_two_profiles(machine, server, second):
    keys = [server.issue_token(user) for user in ("home", "work")]
    paths = [
        write(machine, acme=keyed(server, keys[0])),
        write(machine, "gemini", **{second: keyed(server, keys[1])}),
    ]
    originals = [path.read_bytes() for path in paths]
    names = list(run_import(machine))
    assert [token(machine, name) for name in names] == keys
    assert text(opened(machine, servers(machine, "gemini")[second]).call("whoami")) == "work"
    machine.run("sync")
    machine.run("diagnose")
    machine.run("logout", "--all")
    assert [path.read_bytes() for path in paths] == originals


def test_a_key_in_the_query_leaves_the_config(machine, server):
    take_key_from(server, lambda request: request.query.get("apiKey"))
    path = write(machine, acme={"url": f"{server.url}?team=blue&apiKey={server.issue_token()}"})
    original = path.read_bytes()
    run_import(machine)
    assert server.token_prefix not in path.read_text()
    assert machine.run("diagnose", "--json").json["verified"]
    assert {each.query.get("team") for each in server.requests_to("/mcp")} == {"blue"}
    machine.run("logout", "acme")
    assert path.read_bytes() == original


WRAPPERS = {
    "mcp-remote": lambda url, key: {
        "command": "npx",
        "args": ["mcp-remote", url, "--header", "Authorization:${AUTH}"],
        "env": {"AUTH": f"Bearer {key}"},
    },
    "mcp-stdio": lambda url, key: {
        "command": "uvx",
        "args": ["mcp-stdio", url, f"--bearer-token={key}"],
    },
    "supergateway": lambda url, key: {
        "command": "cmd",
        "args": ["/c", "npx", "supergateway", "--streamableHttp", url, "--oauth2Bearer", key],
    },
}


@pytest.mark.parametrize("host", ["cursor", "cortex"])
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_wrapper_is_seen_through_with_its_key(machine, server, wrapper, host):
    path = write(machine, host, acme=WRAPPERS[wrapper](server.url, key := server.issue_token()))
    original = path.read_bytes()
    run_import(machine)
    assert (token(machine), wrapper in path.read_text()) == (key, False)
    assert key not in path.read_text()
    machine.run("diagnose")
    machine.run("logout", "acme")
    assert path.read_bytes() == original


def test_codexs_variables_are_resolved(machine, server):
    config = f'[mcp_servers.acme]\nurl = "{server.url}"\nbearer_token_env_var = "KEY"\n'
    path = machine.write(CONFIGS["codex"][0], config)
    assert "${KEY} is not set" in run_import(machine, code=1)["acme"]["message"]
    run_import(machine, env={"KEY": (key := server.issue_token())})
    assert token(machine) == key
    machine.run("logout", "acme")
    assert path.read_text() == config


def test_an_entry_for_one_folder_is_taken_over_where_it_is(machine, server):
    projects = {str(machine.cwd): {"mcpServers": {"acme": {"type": "http", "url": server.url}}}}
    path = machine.write(".claude.json", {"projects": projects})
    original = path.read_bytes()
    run_import(machine)
    machine.run("refresh")
    entry = machine.read_json(".claude.json")["projects"][str(machine.cwd)]["mcpServers"]["acme"]
    assert text(opened(machine, entry).call("whoami")) == "demo"
    assert "Healthy" in machine.run("diagnose").stdout
    machine.run("logout", "acme")
    assert path.read_bytes() == original


@pytest.mark.parametrize(("options", "more"), [(["--no-spread"], {}), ([], {"disabled": True})])
def test_what_is_off_or_is_not_to_spread_stays_where_it_was(machine, server, options, more):
    others = install(machine, "gemini")
    write(machine, acme=keyed(server, server.issue_token(), **more))
    run_import(machine, *options)
    machine.run("sync")
    assert {path: path.read_bytes() for path in others} == others
    assert more.items() <= servers(machine, "cursor")["acme"].items()


def test_servers_can_be_chosen_by_name_or_editor(machine, server):
    write(machine, first={"url": server.url})
    write(machine, "gemini", second={"url": f"{server.url}/2"})
    for options, name in ((["first"], "first"), (["--host", "gemini"], "second")):
        assert results(run_import(machine, "--dry-run", *options)) == {name: "planned"}
    assert "Did you mean `first`?" in machine.run("import", "frist", code=2).stderr


@pytest.mark.parametrize(
    ("entry", "name"),
    [("Caf\xe9 notes", "Cafe-notes"), ("Cafe\u0301 notes", "Cafe-notes"), ("日历", "localhost")],
)
def test_a_name_that_is_not_ascii_gives_a_readable_profile(machine, server, entry, name):
    path = write(machine, **{entry: keyed(server, server.issue_token())})
    original = path.read_bytes()
    assert results(run_import(machine)) == {name: "imported"}
    assert list(servers(machine, "cursor")) == [entry]
    machine.run("logout", name)
    assert path.read_bytes() == original


def test_names_in_another_script_do_not_clash(machine):
    urls = {"日历": "https://mcp.dates.example", "笔记": "https://notes.example", "坏": "http://["}
    write(machine, **{name: {"url": url} for name, url in urls.items()})
    assert set(run_import(machine, "--dry-run")) == {"dates", "notes", "server"}


@pytest.mark.parametrize("text", ['{"mcpServers": [{"name": "x"}]}', '{"mcpServers": {"x": '])
def test_the_plan_promises_nothing_of_a_config_that_cannot_be_read(machine, server, text):
    machine.write(".cursor/mcp.json", text)
    machine.write(".claude.json", {"mcpServers": {"acme": {"type": "http", "url": server.url}}})
    plan = machine.run("import", "--dry-run", code=1)
    assert "mcp.json" in plan.stderr
    assert "Cursor (once its config can be read)" in plan.stdout
    assert "in the configs that could be read" in plan.stdout
    assert "mcp.json" in machine.run("import", "x", "--dry-run", code=1).stderr


def test_an_unreadable_config_is_not_said_to_have_no_server(machine):
    machine.write(CONFIGS["cursor"][0], '{"mcpServers": {"acme": ')
    said = machine.run("import", "--dry-run", code=1)
    assert "Its servers are left out" in said.stderr
    assert said.stdout.startswith("The configs that could be read have no server")
