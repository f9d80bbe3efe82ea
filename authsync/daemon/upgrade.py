"""Noticing that authsync has been upgraded under the daemon, and handing over to the new one."""

from __future__ import annotations

import os
import subprocess
import sys
import threading

import authsync
from authsync import launch
from authsync.daemon.backoff import Backoff
from authsync.daemon.jobs import Job
from authsync.errors import AuthsyncError
from authsync.log import Log
from authsync.paths import Home
from authsync.store import files

_SETTLE = 4  # seconds; an installer writes its files one by one
_TRIAL = "import authsync.cli.daemon, authsync.cli.main, authsync.daemon.loop"


class Upgrade:
    def __init__(self, log: Log, wake: threading.Event) -> None:
        self.is_ready = False
        self._trial = Job("upgrade", Backoff(5, 600), log, wake)
        self._running = self._seen = files.signature(authsync.__file__)
        self._seen_at = 0.0

    def tend(self, now: float) -> None:
        installed = files.signature(authsync.__file__)
        if installed != self._seen:
            self._seen, self._seen_at = installed, now
            self._trial.reset()
        has_settled = installed not in (None, self._running) and abs(now - self._seen_at) > _SETTLE
        if has_settled and self._trial.is_ready(now):
            self._trial.start(self._try)

    def _try(self) -> None:
        """An old daemon is better than none, so the new code must load before this one goes."""
        quiet = subprocess.DEVNULL
        command = [sys.executable, "-P", "-c", _TRIAL]
        if subprocess.call(command, stdin=quiet, stdout=quiet, stderr=quiet, timeout=60):
            raise AuthsyncError("The new install does not load.")
        self.is_ready = True


def hand_over(home: Home) -> None:
    if sys.platform == "win32":
        launch.detach(home, "daemon", "run", "--quiet")
    else:  # the same process, so that a service manager keeps track of it
        words = launch.command(home, "daemon", "run", "--quiet")
        os.execv(words[0], words)  # noqa: S606 - our own absolute command
