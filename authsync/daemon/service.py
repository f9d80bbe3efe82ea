"""The daemon as a user service: a systemd unit, a launchd agent, or a Windows logon task."""

from __future__ import annotations

import os
import plistlib
import subprocess
import sys
from dataclasses import dataclass

from authsync import launch
from authsync.daemon import control
from authsync.errors import AuthsyncError
from authsync.paths import Home
from authsync.store import files
from authsync.text import plain

_UNIT = """\
[Unit]
Description=authsync: keeps AI editors signed in to remote MCP servers

[Service]
ExecStart={command}
Restart=on-failure
RestartSec=5

[Install]
WantedBy=default.target
"""


@dataclass(frozen=True)
class Service:
    path: str | None  # None where the manager keeps the definition itself
    content: bytes
    enable: tuple[list[str], ...]
    disable: tuple[list[str], ...]


def define(home: Home, platform: str = sys.platform) -> Service:
    command = launch.command(home, "daemon", "run", "--quiet")
    if platform == "win32":
        task = ["schtasks", "/TN", "authsync"]
        line = subprocess.list2cmdline(command)
        create = ["schtasks", "/Create", "/F", "/SC", "ONLOGON", *task[1:], "/TR", line]
        run, delete = ["schtasks", "/Run", *task[1:]], ["schtasks", "/Delete", "/F", *task[1:]]
        return Service(None, b"", (create, run), (delete,))
    if platform == "darwin":
        path = os.path.expanduser("~/Library/LaunchAgents/authsync.daemon.plist")
        agent = {
            "Label": "authsync.daemon",
            "ProgramArguments": command,
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
        }
        load, unload = (["launchctl", verb, "-w", path] for verb in ("load", "unload"))
        return Service(path, plistlib.dumps(agent), (load,), (unload,))
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    systemctl = ["systemctl", "--user"]
    return Service(
        os.path.join(folder, "systemd", "user", "authsync.service"),
        _UNIT.format(command=" ".join(map(_systemd_word, command))).encode(),
        ([*systemctl, "daemon-reload"], [*systemctl, "enable", "--now", "authsync.service"]),
        ([*systemctl, "disable", "--now", "authsync.service"],),
    )


def _systemd_word(word: str) -> str:
    for special, escaped in (("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n"), ("%", "%%"), ("$", "$$")):
        word = word.replace(special, escaped)
    return f'"{word}"'


def install(home: Home) -> Service:
    service = define(home)
    is_new = service.path is not None and not os.path.exists(service.path)
    if service.path:
        files.write_private(service.path, service.content)
    was_running = control.stop(home)  # the service's own process must be the one with the lock
    try:
        for command in service.enable:
            _run(command)
    except AuthsyncError:
        if service.path and is_new:
            files.remove(service.path)
        if was_running:
            control.start(home)
        raise
    return service


def uninstall(home: Home) -> bool:
    """Says whether it was installed."""
    service = define(home)
    if service.path and not os.path.exists(service.path):
        return False
    try:
        for command in service.disable:
            _run(command)
    finally:
        if service.path:
            files.remove(service.path)
    return True


def _run(command: list[str]) -> None:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=60, check=False
        )
        cause = plain(done.stderr.decode(errors="replace")) or f"exit code {done.returncode}"
        if done.returncode == 0:
            return
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = plain(getattr(error, "strerror", "it timed out"))
    raise AuthsyncError(
        f"`{' '.join(command[:3])}` failed: {cause.rstrip('.')}.",
        "With no service manager, use `authsync daemon start`; hooks and bridges revive it.",
    )
