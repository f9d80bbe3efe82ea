"""Looking after one profile: its token, its snapshot, and a server that was failing."""

from __future__ import annotations

import math
import threading

from authsync import status
from authsync.daemon.backoff import Backoff
from authsync.daemon.jobs import Job
from authsync.errors import AuthsyncError
from authsync.flows import account as accounts
from authsync.flows import probe, rotate, snapshot, upkeep
from authsync.flows.account import Account
from authsync.log import Log
from authsync.model.credentials import Credentials
from authsync.model.snapshot import SnapshotSummary
from authsync.paths import Home
from authsync.store import files, snapshots


class Keeper:
    def __init__(self, home: Home, name: str, log: Log, wake: threading.Event) -> None:
        self.account: Account | None = None
        self.held: Credentials | None = None
        self._home, self._name, self._log = home, name, log
        self._rotation = Job("rotation", Backoff(1, 60), log, wake, profile=name)
        self._survey = Job("snapshot", Backoff(1, 60), log, wake, profile=name)
        self._summary: SnapshotSummary | None = None
        self._inputs = [where(name) for where in (home.profile, home.environment, home.preset_copy)]
        self._seen: tuple[object, ...] = (None, None, None)

    @property
    def state(self) -> object:
        """Changes when the editors' configs may have to."""
        held = self.held
        return self._seen[0], held and (
            held.digests[0],
            held.trouble and held.trouble.kind == "ended",
        )

    def reload(self) -> None:
        home, name = self._home, self._name
        seen = (
            [files.signature(path) for path in self._inputs],
            files.signature(home.credentials(name)),
            files.signature(home.names_index(name)),
        )
        if seen == self._seen:
            return
        before, self._seen = self._seen, seen
        token = self.held and self.held.digests[0]
        self.held, self._summary = None, snapshots.summary(home, name)
        try:
            if seen[0] != before[0] or self.account is None:
                self.account = None
                self.account = accounts.load(home, name)
            self.held = self.account.credentials()
        except AuthsyncError as error:
            self._log.warning("profile.unusable", profile=name, cause=error.message)
        if token != (self.held and self.held.digests[0]):
            self._rotation.reset()

    def tend(self, now: float) -> float:
        """Start what is due, and say when to look again."""
        account, held = self.account, self.held
        if account is None or held is None or held.sign_in_reason(now, hopeful=True):
            return math.inf  # it is recorded; only a new sign-in changes anything
        if rotate.is_due(account, held, now):
            if self._rotation.is_ready(now):
                self._rotation.start(lambda: self._rotate(account, held))
            return math.inf if self._rotation.is_running else self._rotation.ready_at
        stale = self._summary is None or self._summary.is_stale(now)
        wanted = (stale and not held.sign_in_reason(now)) or upkeep.needs_recheck(held)
        if wanted and self._survey.is_ready(now):
            self._survey.start(lambda: self._look_again(account))
        if held.refreshable and held.expires_at:
            return status.rotation_time(held.obtained_at, held.expires_at)
        return math.inf

    def _rotate(self, account: Account, held: Credentials) -> None:
        # The main loop sees the new token and syncs, once for all that rotate together.
        renewed = rotate.rotate(account, held.digests[0], then=lambda _: None)
        self._log.info("token.rotated", profile=self._name, expires_at=renewed.expires_at)

    def _look_again(self, account: Account) -> None:
        if upkeep.needs_recheck(account.credentials()) and (error := probe.mend(account).error):
            raise error
        if snapshot.is_stale(account):
            taken = snapshot.take(account)
            self._log.info("snapshot.taken", profile=self._name, actions=len(taken.actions))
        if upkeep.needs_recheck(account.credentials()):
            raise AuthsyncError("No tool call has succeeded since the server failed.")
