"""The token source: what signs a request, and what to do when the server rejects it.

All who need a token come here, so that renewals and their limits are decided once. A source
follows the profile and the store, so a sign-in or rotation elsewhere needs no restart.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from authsync.accounts import account as accounts
from authsync.accounts.account import Account
from authsync.accounts.key_store import Kept
from authsync.accounts.secret_commands import Printed
from authsync.base import threads
from authsync.base.frozen import frozen
from authsync.errors import (
    AuthsyncError,
    BusyError,
    RejectedError,
    SignInNeededError,
    StoreError,
    UnreachableError,
)
from authsync.remote.http import Headers
from authsync.remote.oauth.grant import UnexplainedRefusalError
from authsync.remote.signing import Signer
from authsync.state import files, health
from authsync.state.health import Health, State
from authsync.tokens import stored, writer
from authsync.tokens.credentials import REFUSAL_PAUSE, Credentials, Kind, Trouble

if TYPE_CHECKING:
    from authsync.remote.oauth.keys import Prover
    from authsync.tokens.probe import Verdict


_MAX_ATTEMPTS = 4
_MAX_REFUSED = 3  # subjects that may each waste a renewal within one pause
_QUIET_AFTER_FAILURE = 30  # seconds for which a token that still works is not renewed again
_LOCK_PATIENCE = 3  # with a token that still works; the lock's holder may be stopped


@frozen
class Token(Signer):
    credentials: Credentials
    is_ready: bool = True  # if not, a secret is yet to be fetched, and it signs nothing

    @property
    def id(self) -> str:
        return self.credentials.token_id


class TokenStore:
    """A profile's token as it is on disk, read again whenever a file changes. It renews nothing.

    `extra_headers` are sent unless the profile has its own.
    """

    def __init__(self, account: Account, extra_headers: Headers | None = None) -> None:
        self.account = account
        self._extra_headers = extra_headers or {}
        home, name = account.home, account.name
        self._paths = home.profile(name), home.environment(name), home.credentials(name)
        self._settings = tuple(map(files.signature, self._paths[:2]))
        self._cached: tuple[object, Token] | None = None
        self._clock_offset = 0.0
        self._prover: tuple[str | None, Prover] | None = None

    def read(self) -> Token:
        """Return the token as it is stored, good or not. It fetches no secret: see `with_key`."""
        stamp, cached = tuple(map(files.signature, self._paths)), self._cached
        if cached and cached[0] == stamp:
            return cached[1]
        credentials = stored.load(self._follow(stamp[:2]))
        secrets = credentials.access_token, *self.account.secrets.values()
        if all(each.is_at_hand for each in secrets if isinstance(each, Kept | Printed)):
            token = self._signing_with(credentials)
        else:
            token = Token({}, {}, credentials, is_ready=False)
        if cached is None or is_newer(token, cached[1]):
            self._clock_offset = time.time() - time.monotonic()
        self._cached = stamp, token
        return token

    def _signing_with(self, credentials: Credentials) -> Token:
        ours = self.account.headers(credentials.access_token)
        taken = {name.lower() for name in ours}
        extra = {k: v for k, v in self._extra_headers.items() if k.lower() not in taken}
        return Token(extra | ours, self.account.query(credentials.access_token), credentials)

    def _signing_anew(self, token: Token) -> Token:
        ready, cached = self._signing_with(token.credentials), self._cached
        if cached and cached[1].credentials is token.credentials:
            self._cached = cached[0], ready
        return ready

    def printed_again(self, rejected: Token, since: float) -> Token | None:
        """Run the profile's commands again, and return the token if one printed a new secret."""
        token = self.read()
        secrets = token.credentials.access_token, *self.account.secrets.values()
        if not (printed := [each for each in secrets if isinstance(each, Printed)]):
            return None
        for each in printed:
            each.run_again(since)
        token = self.with_key(self._signing_anew(token))
        return None if (token.headers, token.query) == (rejected.headers, rejected.query) else token

    def with_key(self, token: Token) -> Token:
        """Fetch what it takes to sign: secrets of the keyring or a command, and the DPoP key.

        Each is read once for each sign-in.
        """
        if not token.is_ready:
            token = self._signing_anew(token)
        if token.prover or not token.credentials.is_bound:
            return token
        from authsync.tokens import secrets

        known = self._prover
        if known is None or known[0] != token.credentials.key_id:
            known = self._prover = token.credentials.key_id, secrets.prover(self.account)
        return replace(token, prover=known[1])

    def current_account(self) -> Account:
        """Return the account, loaded again if its profile has been edited."""
        return self._follow((files.signature(self._paths[0]), self._settings[1]))

    def health(self) -> Health:
        return health.judge_token(self.account.name, self.read().credentials.facts, self.now())

    def require_signed_in(self) -> None:
        """Raise if the token is rejected, or only a sign-in can help."""
        if reason := self.health().reason:
            raise stored.sign_in_needed(self.account, self.read().credentials, reason)

    def is_due(self, token: Token, within: float = 0) -> bool:
        credentials = token.credentials
        is_late = health.is_due(credentials.facts, self.now() + within)
        return is_late or stored.is_mid_rotation(self.account, credentials)

    def now(self) -> float:
        """Return the time, as if the clock had not been set back since we first saw this token."""
        running = time.monotonic()
        self._clock_offset = max(self._clock_offset, time.time() - running)
        return running + self._clock_offset

    def _follow(self, settings: tuple[tuple[int, int, int] | None, ...]) -> Account:
        if settings != self._settings:
            self.account, self._settings = accounts.reload(self.account), settings
        return self.account


class TokenSource:
    """Gives tokens that work. Most callers need only `token` and `attempts`. Threads may share one.

    `on_rotation` is called after each renewal that it makes, with no lock held.
    """

    def __init__(
        self,
        account: Account,
        on_rotation: Callable[[Account], object] | None = None,
        extra_headers: Headers | None = None,
    ) -> None:
        self.store = TokenStore(account, extra_headers)
        self.last_used: Token | None = None
        self._on_rotation = on_rotation
        self._lock_busy_at = 0.0

    @property
    def account(self) -> Account:
        return self.store.account

    def token(self) -> Token:
        """Return a token that should work now, renewed first if it is due."""
        token = self.renew_if_due()
        if not token.is_ready:  # so that whoever waits for a change does not retry a failed fetch
            self.last_used = token
        self.last_used = token = self.store.with_key(token)
        return token

    def renew_if_due(self) -> Token:
        """Keep the stored token fresh, for one who signs nothing. It fetches no key."""
        token = self._usable()
        return self._renewed_if_possible(token) if self._is_due(token) else token

    def attempts(self, subject: str | None) -> Iterator[Token]:
        """Yield the token for a request, and another each time that the server rejects one.

        This is a `signing.Auth`. One request costs one renewal at most.
        """
        token: Token | None = self.token()
        for attempt in range(_MAX_ATTEMPTS):
            if token:
                sent_at = time.monotonic()
                yield (rejected := token)
                token = self._replacement(rejected, subject if attempt == 0 else None, sent_at)
        if subject:
            raise self._give_up(rejected, subject)

    def renew(self, old: Token, patience: float = 90, *, is_rejected: bool = False) -> Token:
        """Replace a token now, unless someone else already has."""
        try:
            return self._renew_under_lock(old, patience)
        except UnexplainedRefusalError as error:  # it counts only if the access token is dead too
            is_expired = health.is_expired(old.credentials.facts, self.store.now())
            if not (is_rejected or is_expired or self._probe(old).is_rejection):
                raise
            reason = f"the token no longer works, and its renewal is refused (HTTP {error.status})"
            writer.note_failure(self.account, old.id, RejectedError(reason), reason)
            raise SignInNeededError(self.account.name, reason) from None

    def _renew_under_lock(self, old: Token, patience: float) -> Token:
        asked_at = time.time()
        with stored.lock(self.account, patience):
            token = self._usable()
            renewer = _renewer(token.credentials.kind)
            if renewer is None or is_newer(token, old):
                return token
            self._raise_failure_since(token, asked_at)
            with threads.deferred():  # or the only new refresh token could be dropped
                renewer(self.account, token.credentials)
            token = self.store.read()
        if self._on_rotation:
            self._on_rotation(self.account)
        return token

    def _raise_failure_since(self, token: Token, asked_at: float) -> None:
        """Raise if a renewal failed while we waited for a lock. A queue must not each retry it."""
        if failure := _failure_since(token, asked_at):
            kind = StoreError if failure.kind == "store" else UnreachableError
            raise kind(failure.message, f"Run `authsync diagnose {self.account.name}`.")

    def verify(self, *, control: bool = False, insist: bool = False) -> Verdict:
        """Probe the token. If it is rejected, renew it (always, with `insist`) and probe again."""
        run = partial(self._probe, control=control, is_asked_for=insist)
        token, sent_at = self.token(), time.monotonic()
        verdict = run(token)
        if verdict.is_rejection:
            if insist and token.credentials.refreshable:
                newer: Token | None = self.renew(token)
            else:
                newer = self._replacement(token, verdict.tool or "a connection", sent_at)
            if newer:
                verdict = run(token := newer)
        if verdict.is_rejection:
            self._give_up(token, verdict.tool or "a connection")
        else:
            writer.note_verdict(self.account, token.credentials, verdict)
        return verdict

    def _is_due(self, token: Token) -> bool:
        return self.store.is_due(token)

    def _usable(self) -> Token:
        stored.require_usable(self.account, (token := self.store.read()).credentials)
        return token

    def _renewed_if_possible(self, token: Token) -> Token:
        def has_expired() -> bool:
            return health.is_expired(token.credentials.facts, self.store.now())

        if has_expired():
            return self.renew(token)
        since = time.time() - _QUIET_AFTER_FAILURE
        if _failure_since(token, since) or since <= self._lock_busy_at <= time.time():
            return token
        try:
            return self.renew(token, _LOCK_PATIENCE)
        except (SignInNeededError, writer.UnsavedError):
            raise
        except BusyError:
            self._lock_busy_at = time.time()
            return self.renew(token) if has_expired() else token
        except AuthsyncError:
            if has_expired():
                raise
            return token

    def _replacement(self, rejected: Token, subject: str | None, sent_at: float) -> Token | None:
        """Return the token to try next: someone else's renewal, or for a subject our own."""
        latest = self.token()
        if is_newer(latest, rejected):
            return latest
        if subject and (printed := self.store.printed_again(rejected, sent_at)):
            self.last_used = printed
            return printed
        credentials = latest.credentials
        if stored.is_mid_rotation(self.account, credentials) or _may_renew(credentials, subject):
            renewed = self.renew(rejected, is_rejected=subject is not None)
            self.last_used = self.store.with_key(renewed)
            return self.last_used
        return None

    def _give_up(self, token: Token, subject: str) -> AuthsyncError:
        """Record a rejection that no renewal has helped, and return the error to show for it.

        One tool may refuse every token, so another is asked before the token is blamed.
        """
        account, is_blamed = self.account, self.store.health().state == State.REJECTED
        refused = {each.subject for each in self.store.read().credentials.refused if each.is_recent}
        if subject not in refused and not (is_blamed and refused):
            writer.note_refusal(account, subject)
        if not is_blamed:
            if subject in refused or self._probe(token, avoid=subject).called:
                return RejectedError(
                    f"The server refuses {subject} (HTTP 401), whichever token it is given."
                    f" If other calls fail too, run `authsync diagnose --fix {account.name}`."
                )
            writer.note_failure(account, token.id, RejectedError(writer.rejection(account)))
        return stored.sign_in_needed(account, token.credentials, writer.rejection(account))

    def _probe(
        self,
        token: Token,
        *,
        control: bool = False,
        is_asked_for: bool = False,
        avoid: str | None = None,
    ) -> Verdict:
        from authsync.tokens import probe  # a healthy bridge never needs it

        token = self.store.with_key(token)
        return probe.run(
            self.account, lambda _: [token], control=control, is_asked_for=is_asked_for, avoid=avoid
        )


def verify_reported_rejection(source: TokenSource) -> Verdict:
    """Check the token, which a tool's text or an editor says was refused."""
    token = source.token()
    verdict = source.verify()
    is_old = time.time() - token.credentials.obtained_at > REFUSAL_PAUSE
    if is_old and not (verdict.called or verdict.error):  # no tool to ask with; believe it
        source.renew(token)
    return verdict


def _renewer(kind: Kind) -> Callable[[Account, Credentials], Credentials] | None:
    """Import the way to renew this kind. Most processes need none."""
    if kind == "machine":
        from authsync.tokens import machine

        return machine.renew
    from authsync.tokens import refresh

    return refresh.renew if kind == "refresh" else None


def is_newer(token: Token, old: Token) -> bool:
    """Whether a renewal lies between the two. Some servers answer one with the same token."""
    new, before = token.credentials, old.credentials
    return (new.access_token, new.obtained_at) != (before.access_token, before.obtained_at)


def _may_renew(credentials: Credentials, subject: str | None) -> bool:
    """Whether a new token might help, given the rejections that one has lately not helped."""
    refused = {each.subject for each in credentials.refused if each.is_recent}
    if not (subject and credentials.refreshable) or subject in refused:
        return False
    is_blamed = bool(refused and credentials.facts["sign_in_needed"])
    return not is_blamed and len(refused) < _MAX_REFUSED


def _failure_since(token: Token, moment: float) -> Trouble | None:
    trouble = token.credentials.trouble
    if trouble and health.is_failed_renewal(trouble.kind) and moment <= trouble.at <= time.time():
        return trouble
    return None
