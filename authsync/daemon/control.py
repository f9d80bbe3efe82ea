"""Starting, stopping and asking after the daemon, from another process.

Its lock says whether it runs, and a file tells it to stop, so no signal can ever reach a
process that has merely inherited its number.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import suppress

from authsync import __version__, launch, status
from authsync.errors import AuthsyncError, FileError
from authsync.paths import Home
from authsync.store import files

_PATIENCE = 45  # it finishes a rotation before it stops


def stop_file(home: Home) -> str:
    return home.file("daemon.stop")


def announce(home: Home) -> None:
    files.remove(stop_file(home))
    about = {"pid": os.getpid(), "version": __version__, "started_at": time.time()}
    files.write_state(home.file("daemon.json"), about)


def should_stop(home: Home) -> bool:
    """Also when its folder has been deleted, and its lock with it."""
    return os.path.exists(stop_file(home)) or not os.path.exists(home.lock("daemon"))


def is_running(home: Home) -> bool:
    return status.is_locked(home.lock("daemon"))


def describe(home: Home) -> status.Json:
    about = None
    if running := is_running(home):
        with suppress(FileError):
            about = status.read_state(home.file("daemon.json"))
    return {"running": running, **(about or {}), "log": home.log}


def is_outdated(home: Home) -> bool:
    def numbers(version: object) -> list[int]:
        return [int(part) for part in str(version).split(".") if part.isdigit()]

    return numbers(describe(home).get("version", __version__)) < numbers(__version__)


def start(home: Home) -> None:
    """Start it, or take over from the daemon of an older install."""
    if is_outdated(home):
        stop(home)
    if not is_running(home):
        files.remove(home.file("daemon.json"))
        launch.detach(home, "daemon", "run", "--quiet")
        _await(home, lambda: "pid" in describe(home), "start")


def stop(home: Home) -> bool:
    """Says whether it was running."""
    if not is_running(home):
        return False

    def has_stopped() -> bool:
        if not os.path.exists(stop_file(home)):  # one that was still starting has cleared it
            files.write_private(stop_file(home), b"")
        return not is_running(home)

    _await(home, has_stopped, "stop")
    files.remove(stop_file(home))
    return True


def _await(home: Home, condition: Callable[[], bool], verb: str) -> None:
    give_up = time.monotonic() + _PATIENCE
    while not condition():
        if time.monotonic() > give_up:
            raise AuthsyncError(f"The daemon did not {verb}.", f"See its log, {home.log}.")
        time.sleep(0.05)
