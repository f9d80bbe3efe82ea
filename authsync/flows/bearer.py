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
)
from authsync.flows import account as accounts
from authsync.flows import health, rotate
from authsync.flows.account import Account
from authsync.model.credentials import Credentials
from authsync.model.secret import Secret
from authsync.remote.http import DEADLINE, Http
from authsync.remote.mcp.client import Client
from authsync.remote.mcp.endpoint import Endpoint
from authsync.store import files

_MAX_ATTEMPTS = 4
_HOPELESS_FOR = 60  # seconds without a rotation, after a brand-new token was rejected too


class Bearer:
    """Follows the profile and the store, so a sign-in elsewhere takes effect with no restart."""

    def __init__(self, account: Account, then: rotate.FollowUp = rotate.sync_quietly) -> None:
        self.account = account
        self.held: Credentials | None = None  # as last sent
        self._then = then
        self._cached: tuple[object, dict[str, str]] = (None, {})
        self._profile_signature = files.signature(account.home.profile(account.name))

    def endpoint(self) -> Endpoint:
        return Endpoint(self.account.url, self.headers, self.renew)

    def headers(self) -> dict[str, str]:
        home, name = self.account.home, self.account.name
        signature = files.signature(home.profile(name)), files.signature(home.credentials(name))
        now, held = time.time(), self.held
        fresh = held and not held.is_expired(now) and not rotate.is_due(self.account, held, now)
        if fresh and signature == self._cached[0]:
            return self._cached[1]
        if signature[0] != self._profile_signature:
            self._reload(signature[0])
        self.held = held = rotate.current(self.account, hopeful=True, then=self._then)
        self._cached = signature, (headers := self.account.headers(held.access_token))
        return headers

    def renew(self, sent: Mapping[str, str], attempt: int) -> bool:
        """Rotate at the first 401. After that, only follow a rotation that someone else made."""
        seen = digest_of(sent)
        with self.account.lock():  # waits for a rotation that is under way
            held = self.account.signed_in(hopeful=True)
        if held.digests[0] != seen:
            return attempt < _MAX_ATTEMPTS
        trouble = held.trouble
        hopeless = (
            trouble and trouble.kind == "rejected" and time.time() - trouble.at < _HOPELESS_FOR
        )
        if attempt > 1 or (hopeless and held.refreshable):
            return False
        rotate.rotate(self.account, seen, then=self._then)
        return True

    def _reload(self, signature: tuple[int, int, int] | None) -> None:
        if signature is None:
            raise SignInNeededError(self.account.name, "it has been logged out", self.account.url)
        reloaded = accounts.load(self.account.home, self.account.name)
        if reloaded.url != self.account.url:
            raise UnreachableError(f"{reloaded.name} is now another server.", "Restart the editor.")
        self.account, self._profile_signature = reloaded, signature

    def explain(self, error: AuthsyncError) -> AuthsyncError:
        """Record how the server failed, and return the error that says what to do about it."""
        if self.held and isinstance(error, RejectedError | ScopeError | UnreachableError):
            health.failed(self.account, self.held.digests[0], error)
        if isinstance(error, RejectedError):
            return SignInNeededError(self.account.name, "the server rejects the token")
        return error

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
