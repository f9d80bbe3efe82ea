"""`daemon install`, against a stand-in for systemctl; launchd and Windows as data."""

import os
import plistlib
from xml.etree import ElementTree

import pytest

from authsync.daemon import service
from authsync.paths import Home
from tests.daemon.helpers import start
from tests.machine import AUTHSYNC, PYTHON_SHEBANG

SYSTEMCTL = f"""{PYTHON_SHEBANG}
import os, pathlib, shlex, subprocess, sys

home = pathlib.Path(os.environ["HOME"])
with open(home / "systemctl.log", "a") as log:
    print(*sys.argv[1:], file=log)
if (home / "no-bus").exists():
    sys.exit("Failed to connect to bus")
if "enable" in sys.argv:
    unit = (home / ".config/systemd/user" / sys.argv[-1]).read_text()
    line = unit.partition("ExecStart=")[2].splitlines()[0]
    words = shlex.split(line.replace("%%", "%").replace("$$", "$"))
    quiet = subprocess.DEVNULL
    subprocess.Popen(words, env={{"HOME": str(home)}}, stdout=quiet, stderr=quiet)
"""


@pytest.fixture
def unit(machine):
    """Where the unit goes. PATH holds the stand-in alone, so the real systemctl cannot run."""
    (program := machine.write("bin/systemctl", SYSTEMCTL)).chmod(0o755)
    machine.env["PATH"] = str(program.parent)
    return machine.home / ".config/systemd/user/authsync.service"


def commands(machine):
    return (machine.home / "systemctl.log").read_text().splitlines()


def test_the_service_takes_over_and_uninstall_removes_it(machine, unit):
    state = machine.root / 'a "state" of 100% $HOME'
    machine.env["AUTHSYNC_HOME"] = str(state)
    earlier = start(machine)

    installed = machine.run("daemon", "install", "--json").json

    assert installed["running"]
    assert installed["pid"] != earlier.pid
    assert commands(machine) == ["--user daemon-reload", "--user enable --now authsync.service"]
    assert '100%% $$HOME"' in unit.read_text()
    assert "WantedBy=default.target" in unit.read_text()
    assert machine.run("daemon", "install", "--json").json["pid"] != installed["pid"]

    assert machine.run("daemon", "uninstall", "--json").json["running"] is False
    assert commands(machine)[-1] == "--user disable --now authsync.service"
    assert not unit.exists()
    assert "No service" in machine.run("daemon", "uninstall").stdout


@pytest.mark.parametrize("cause", ["Failed to connect to bus", "No such file"])
def test_an_install_that_fails_leaves_things_as_they_were(machine, unit, cause):
    start(machine)
    machine.write("no-bus", "")
    if cause == "No such file":
        (machine.home / "bin/systemctl").unlink()

    failed = machine.run("daemon", "install", code=1)

    assert cause in failed.stderr
    assert "authsync daemon start" in failed.stderr
    assert not unit.exists()
    machine.run("daemon", "status")


def test_the_launchd_agent(machine, monkeypatch):
    monkeypatch.setenv("HOME", str(machine.home))

    agent = service.define(Home("/a b/<state>"), "darwin")

    assert agent.path == str(machine.home / "Library/LaunchAgents/authsync.daemon.plist")
    assert plistlib.loads(agent.content) == {
        "Label": "authsync.daemon",
        "ProgramArguments": [AUTHSYNC, "daemon", "run", "--quiet", "--home", "/a b/<state>"],
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "ExitTimeOut": 60,
    }
    assert agent.enable == (["launchctl", "load", "-w", agent.path],)
    assert agent.disable == ["launchctl", "unload", "-w", agent.path]


def test_the_windows_logon_task(monkeypatch):
    monkeypatch.setattr(os, "environ", {"USERDOMAIN": "R&D", "USERNAME": "user"})

    task = service.define(Home("/a b/<state>"), "win32")

    text = ElementTree.fromstring(task.content).findtext
    assert text("{*}Triggers/{*}LogonTrigger/{*}UserId") == "R&D\\user"
    assert text(".//{*}Command") == AUTHSYNC
    assert text(".//{*}Arguments") == 'daemon run --quiet --home "/a b/<state>"'
    assert text(".//{*}ExecutionTimeLimit") == "PT0S"
    assert text(".//{*}DisallowStartIfOnBatteries") == "false"
    assert task.enable[0] == ["schtasks", "/Create", "/TN", "authsync", "/F", "/XML", task.path]
    assert task.disable == ["schtasks", "/Delete", "/TN", "authsync", "/F"]
