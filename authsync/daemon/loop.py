"""The daemon's main loop. It only decides; jobs do whatever can be slow."""

from __future__ import annotations

import os
import signal
import sys
import threading
import time

import authsync
from authsync import launch
from authsync.daemon import control, watching
from authsync.daemon.backoff import Backoff, RepairBudget
from authsync.daemon.jobs import Job
from authsync.daemon.keeper import Keeper
from authsync.errors import AuthsyncError
from authsync.flows import rotate, sync
from authsync.log import open_log
from authsync.paths import Home
from authsync.store import files, locks, profiles

_TICK = 5  # timers stop while a laptop sleeps, so the wall clock is looked at this often
_POLL = 1
_FULL_LOOK = 60  # in case a watch has gone deaf, as on network mounts


def run(home: Home) -> None:
    """Until told to stop. Raises BusyError if another daemon is running."""
    with locks.held(home, "daemon", timeout=1):
        daemon = Daemon(home)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: daemon.stop())
        upgraded = daemon.run()
    if upgraded and sys.platform == "win32":
        launch.detach(home, "daemon", "run", "--quiet")
    elif upgraded:  # the same process, so that a service manager keeps track of it
        words = launch.command(home, "daemon", "run", "--quiet")
        os.execv(words[0], words)  # noqa: S606 - our own absolute command


class Daemon:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._log = open_log(home.log)
        self._wake = threading.Event()
        self._stopping = False
        self._keepers: dict[str, Keeper] = {}
        self._watcher = watching.Watcher(self._wake, self._log)
        self._sync = Job("sync", Backoff(1, 60), self._log, self._wake)
        self._budget = RepairBudget()
        self._profiles: object = None
        self._signatures: object = None
        self._tokens_changed = self._files_changed = False
        self._resting: frozenset[str] = frozenset()
        self._look_at = 0.0
        self._install = self._last_install = files.signature(authsync.__file__)

    def stop(self) -> None:
        self._stopping = True
        # Not set here: a signal handler may have interrupted the very wait that holds its lock.
        threading.Thread(target=self._wake.set).start()

    def run(self) -> bool:
        """Returns whether it stopped because authsync was upgraded under it."""
        control.announce(self._home)
        self._log.info("daemon.started", pid=os.getpid(), version=authsync.__version__)
        upgraded = False
        while not (self._stopping or upgraded or control.should_stop(self._home)):
            self._wake.clear()
            self._wake.wait(self.tick())
            upgraded = self._is_upgraded()
        self._log.info("daemon.stopped", upgraded=upgraded)
        self._watcher.close()
        rotate.finish_rotations()
        while self._sync.is_running:  # it may hold a host's lock
            time.sleep(0.02)
        return upgraded

    def tick(self) -> float:
        """Start whatever is due. Returns how long there is nothing to do."""
        self._follow_profiles()
        now = time.time()
        self._look_at_files(now)
        moments = [keeper.tend(now) for keeper in self._keepers.values()]
        if (self._tokens_changed or self._files_changed) and self._sync.is_ready(now):
            self._sync.start(self._sync_all)
        elif self._tokens_changed or self._files_changed:
            moments.append(now + _POLL)
        return max(0.05, min(_TICK, self._look_at - now, *(each - now for each in moments)))

    def _follow_profiles(self) -> None:
        self._keepers = {
            name: self._keepers.get(name) or Keeper(self._home, name, self._log, self._wake)
            for name in profiles.names(self._home)
        }
        for keeper in self._keepers.values():
            keeper.reload()
        state = {name: keeper.state for name, keeper in self._keepers.items()}
        if state != self._profiles:
            self._profiles, self._tokens_changed, self._look_at = state, True, 0

    def _look_at_files(self, now: float) -> None:
        watcher = self._watcher
        resting = self._budget.exhausted(now)
        self._files_changed |= bool(self._resting - resting)
        for path in resting - self._resting:
            self._log.warning("repair.paused", path=path, cause="something keeps undoing it")
        self._resting = resting
        is_time = not now < self._look_at <= now + _FULL_LOOK
        if not (is_time or watcher.saw_change or not watcher.is_working):
            return
        watcher.saw_change = False
        found = watching.survey(each.account for each in self._keepers.values() if each.account)
        self._files_changed |= found.signatures != self._signatures
        self._signatures = dict(found.signatures)
        found.signatures[control.stop_file(self._home)] = None
        found.open_folders |= {self._home.profiles, self._home.file("credentials")}
        in_doubt = watcher.follow(found) or not watcher.is_working
        self._look_at = now + (_POLL if in_doubt else _FULL_LOOK)

    def _sync_all(self) -> None:
        is_repair = not self._tokens_changed
        self._tokens_changed = self._files_changed = False
        options = sync.Options(skip=self._resting if is_repair else ())
        try:
            outcome = sync.run(self._home, list(self._keepers), options)
        except Exception:
            self._files_changed = True
            raise
        for file in outcome.files:
            if file.changes:
                self._log.info("config.written", host=file.host.id, path=file.path)
                if is_repair:
                    self._budget.spend(file.path, time.time())
        if passing := next((each for each in outcome.findings if each.kind == "write"), None):
            self._files_changed = True  # a busy lock or a full disk: try again, ever more slowly
            raise AuthsyncError(passing.message)

    def _is_upgraded(self) -> bool:
        """Once the new files have stood still from one look to the next."""
        before, self._last_install = self._last_install, files.signature(authsync.__file__)
        return self._last_install == before and before not in (None, self._install)
