"""The current token for each request, and the one shared rotation after a 401."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from authsync.errors import (
    AuthsyncError,
    RejectedError,
    ScopeError,
    SignInNeededError,
    UnreachableError,
    UsageError,
)
from authsync.flows import account as accounts
from authsync.flows import health, rotate
from authsync.flows.account import Account
from authsync.model import urls
from authsync.model.credentials import Credentials
from authsync.model.secret import Secret
from authsync.remote.http import DEADLINE, Http
from authsync.remote.mcp.client import Client
from authsync.remote.mcp.endpoint import Endpoint
from authsync.store import files

_MAX_ATTEMPTS = 4
_GLANCE = 0.25

Stamp = tuple[object, object, object]


class Bearer:
    """Follows the profile and the store, so a sign-in elsewhere takes effect with no restart."""

    def __init__(self, account: Account, then: rotate.FollowUp = rotate.sync_quietly) -> None:
        self.account = account
        self._then = then
        home, name = account.home, account.name
        self._files = home.profile(name), home.environment(name), home.credentials(name)
        self._loaded = self.stamp()[:2]
        # One value, so that no thread sees one token's headers with another's expiry.
        self._latest: tuple[Stamp, Credentials, dict[str, str]] | None = None

    @property
    def held(self) -> Credentials | None:
        """As last sent."""
        return self._latest[1] if self._latest else None

    def endpoint(self) -> Endpoint:
        return Endpoint(self.account.url, self.headers, self.renew)

    def headers(self) -> dict[str, str]:
        return self.current()[1]

    def current(self) -> tuple[Credentials, dict[str, str]]:
        stamp, latest, now = self.stamp(), self._latest, time.time()
        if latest and latest[0] == stamp:
            held = latest[1]
            if not (held.is_expired(now) or rotate.is_due(self.account, held, now)):
                return held, latest[2]
        if stamp[:2] != self._loaded:
            self._reload(stamp)
        account = self.account
        held = rotate.current(account, hopeful=True, then=self._then)
        self._latest = stamp, held, (headers := account.headers(held.access_token))
        return held, headers

    def stamp(self) -> Stamp:
        """Changes with each sign-in, rotation and logout."""
        profile, environment, credentials = map(files.signature, self._files)
        return profile, environment, credentials

    def wait_for_change(self, since: Stamp, seconds: float) -> None:
        """Pause between two tries, but no longer than until there is something new to try."""
        give_up = time.monotonic() + seconds
        while (left := give_up - time.monotonic()) > 0:
            time.sleep(min(left, _GLANCE))
            # Our own failed rotation rewrites the credentials too, and is no reason to hurry.
            if (stamp := self.stamp()) != since and self._has_news(stamp[:2] != since[:2]):
                return
            since = stamp

    def renew(self, sent: Mapping[str, str], attempt: int, *, may_rotate: bool = True) -> bool:
        """Rotate at the first 401. After that, only follow a rotation that someone else made."""
        seen = digest_of(sent)
        with self.account.lock():  # waits for a rotation that is under way
            held = self.account.signed_in(hopeful=True)
        if held.digests[0] != seen:
            return attempt < _MAX_ATTEMPTS
        if attempt > 1 or not may_rotate or health.is_hopeless(held):
            return False
        rotate.rotate(self.account, seen, then=self._then)
        return True

    def explain(self, error: AuthsyncError, used: Credentials | None = None) -> AuthsyncError:
        """Record how the server failed, and return the error that says what to do about it."""
        used = used or self.held
        if used and isinstance(error, RejectedError | ScopeError | UnreachableError):
            health.failed(self.account, used.digests[0], error)
        if isinstance(error, RejectedError):
            return SignInNeededError(self.account.name, "the server rejects the token")
        return error

    def _has_news(self, settings_changed: bool) -> bool:
        try:
            stored = self.account.signed_in()
        except AuthsyncError:
            return False
        return settings_changed or not self.held or stored.digests[0] != self.held.digests[0]

    def _reload(self, stamp: Stamp) -> None:
        if stamp[0] is None:
            raise SignInNeededError(self.account.name, "it has been logged out", self.account.url)
        reloaded = accounts.load(self.account.home, self.account.name)
        if not urls.same(reloaded.url, self.account.url):
            raise UsageError(f"{reloaded.name} is now another server.", "Restart the editor.")
        self.account, self._loaded = reloaded, stamp[:2]

    @contextmanager
    def watching(self) -> Iterator[None]:
        try:
            yield
        except AuthsyncError as error:
            raise self.explain(error) from None

    @contextmanager
    def client(self, deadline: float = DEADLINE) -> Iterator[Client]:
        self.headers()  # a due rotation is best made on this thread, and outside any deadline
        with (
            Http(self.account.network) as http,
            Client(http, self.endpoint(), deadline=deadline) as client,
            self.watching(),
        ):
            yield client


def digest_of(headers: Mapping[str, str]) -> str:
    return Secret(headers["Authorization"].partition(" ")[2]).digest()
