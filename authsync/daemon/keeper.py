"""Looking after one profile: its token, its snapshot, and a server that was failing."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable

from authsync import status
from authsync.daemon.backoff import Backoff
from authsync.daemon.jobs import Job, cause_of
from authsync.errors import AuthsyncError, SignInNeededError
from authsync.flows import account as accounts
from authsync.flows import probe, rotate, snapshot, upkeep
from authsync.flows.account import Account
from authsync.log import Log
from authsync.model.credentials import Credentials
from authsync.model.snapshot import SnapshotSummary
from authsync.paths import Home
from authsync.store import files, snapshots, vault

_LEAST_GAP = 1  # seconds between rotations, however short a life the server gives its tokens


class Keeper:
    def __init__(self, home: Home, name: str, log: Log, wake: threading.Event) -> None:
        self.account: Account | None = None
        self._held: Credentials | None = None
        self._home, self._name, self._log = home, name, log
        self._rotation = Job("rotation", Backoff(1, 60), log, wake, profile=name)
        self._survey = Job("snapshot", Backoff(1, 60), log, wake, profile=name)
        self._summary: SnapshotSummary | None = None
        self._inputs = [where(name) for where in (home.profile, home.environment, home.preset_copy)]
        self._seen: tuple[object, ...] = (None, None, None)
        self._unusable: Exception | None = None
        self._reload_again = Backoff(1, 60)
        self._said: tuple[str, str] | None = None

    @property
    def state(self) -> object:
        """Changes when the editors' configs, or what the hooks are told, may have to."""
        return self._seen[0], self._held and self._held.digests[0], self._said

    def reload(self, now: float) -> None:
        home, name = self._home, self._name
        seen = (
            [files.signature(path) for path in self._inputs],
            files.signature(home.credentials(name)),
            files.signature(home.names_index(name)),
        )
        # A read can fail for a passing reason, with no change to any file.
        if seen != self._seen or (self._unusable and self._reload_again.is_ready(now)):
            self._load(now, settings_changed=seen[0] != self._seen[0])
            self._seen = seen
        self._report_once(now)

    def _load(self, now: float, *, settings_changed: bool) -> None:
        before, self._held, self._unusable = self._held, None, None
        try:
            if settings_changed or self.account is None:
                self.account = None
                self.account = accounts.load(self._home, self._name)
            self._summary = snapshots.summary(self._home, self._name)
            self._held = self.account.credentials()
            self._reload_again.reset()
        except Exception as error:  # noqa: BLE001 - one profile must not stop the others
            self._unusable = error
            self._reload_again.failed(now)
        if settings_changed or (before and before.digests) != (self._held and self._held.digests):
            self._rotation.reset()
        if settings_changed:
            self._survey.reset()

    def _report_once(self, now: float) -> None:
        news = None
        if isinstance(self._unusable, SignInNeededError):
            news = "sign_in.needed", self._unusable.reason
        elif self._unusable:
            news = "profile.unusable", cause_of(self._unusable)
        elif reason := self._held and self._held.sign_in_reason(now):
            news = "sign_in.needed", reason
        if news and news != self._said:
            self._log.warning(news[0], profile=self._name, cause=news[1])
        self._said = news

    def tend(self, now: float) -> float:
        """Start what is due, and say when to look again."""
        account, held = self.account, self._held
        if account is None or held is None or held.sign_in_reason(now, hopeful=True):
            return math.inf  # it is recorded; only a new sign-in changes anything
        if rotate.is_due(account, held, now):
            if 0 <= now - held.obtained_at < _LEAST_GAP:
                return held.obtained_at + _LEAST_GAP
            return _when_ready(self._rotation, now, lambda: self._rotate(account, held))
        moments = [math.inf]
        stale = self._summary is None or self._summary.is_stale(now)
        if (stale and not held.sign_in_reason(now)) or upkeep.needs_recheck(held):
            moments.append(_when_ready(self._survey, now, lambda: self._look_again(account)))
        if held.refreshable and held.expires_at:
            moments.append(status.rotation_time(held.obtained_at, held.expires_at))
        return min(moments)

    def _rotate(self, account: Account, held: Credentials) -> None:
        # No sync here: the main loop sees the new token, and syncs once for all that rotate.
        ours: list[Account] = []
        renewed = rotate.rotate(account, held.digests[0], then=ours.append)
        if ours:
            self._log.info("token.rotated", profile=self._name, expires_at=renewed.expires_at)
        if ours and vault.fell_back(self._home, self._name, renewed.vault):
            self._log.warning("keyring.failed", profile=self._name, cause=vault.FELL_BACK)

    def _look_again(self, account: Account) -> None:
        if upkeep.needs_recheck(account.credentials()) and (error := probe.mend(account).error):
            raise error
        if snapshot.is_stale(account):
            taken = snapshot.take(account)
            self._log.info("snapshot.taken", profile=self._name, actions=len(taken.actions))
        if upkeep.needs_recheck(account.credentials()):
            raise AuthsyncError("No tool call has succeeded since the server failed.")


def _when_ready(job: Job, now: float, work: Callable[[], None]) -> float:
    if job.is_ready(now):
        job.start(work)
    return math.inf if job.is_running else job.ready_at  # a job that ends wakes the loop
