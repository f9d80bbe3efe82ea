"""The one place that spends refresh tokens. A server revokes the grant if one is used twice."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from authsync.errors import (
    AuthsyncError,
    OAuthError,
    SignInNeededError,
    StoreError,
    UnreachableError,
)
from authsync.flows import report
from authsync.flows.account import Account
from authsync.model.credentials import Credentials, Grant, Secrets, Trouble, TroubleKind, VaultRef
from authsync.remote.http import Http
from authsync.remote.oauth import grants
from authsync.remote.oauth.wire import Tokens
from authsync.store.vault import Vault
from authsync.text import plain

FollowUp = Callable[[Account], object]

_QUIET_AFTER_FAILURE = 30  # seconds for which a token that still works is not tried again
_in_flight: set[threading.Event] = set()


def sync_quietly(account: Account) -> None:
    """The token is safe in the store by now; a config that failed is for `status` to show."""
    from authsync.flows import sync

    with suppress(AuthsyncError):
        sync.run(account.home, [account.name])


def current(
    account: Account, *, hopeful: bool = False, then: FollowUp = sync_quietly
) -> Credentials:
    """Credentials that should work now, rotated first if they are due."""
    held = account.signed_in(hopeful=hopeful)
    now = time.time()
    if not is_due(account, held, now):
        return held
    trouble = held.trouble
    just_failed = (
        trouble and trouble.kind in ("refresh", "store") and now - trouble.at < _QUIET_AFTER_FAILURE
    )
    if just_failed and not held.is_expired(now):
        return held
    try:
        return rotate(account, held.digests[0], then=then)
    except SignInNeededError:
        raise
    except AuthsyncError:
        if held.is_expired(time.time()):
            raise
        return held


def is_due(account: Account, held: Credentials, now: float) -> bool:
    """Also while a rotation is under way or was cut short, as it may have ended this token."""
    following = held.vault and account.home.secrets(account.name, held.vault.generation + 1)
    return held.is_due(now) or bool(held.refreshable and following and os.path.exists(following))


def rotate(account: Account, seen: str, *, then: FollowUp = sync_quietly) -> Credentials:
    """Replace the access token whose digest is `seen`, unless someone else already has."""
    asked_at = time.time()
    with account.lock():
        held = account.signed_in(hopeful=True)
        if held.digests[0] != seen:
            return held
        if not (held.refreshable and held.grant and held.vault):
            reason = "the server rejected the token, and it has no refresh token"
            _note(account, held, "rejected", reason)
            raise SignInNeededError(account.name, reason)
        trouble = held.trouble
        if (
            trouble
            and trouble.kind in ("refresh", "store")
            and asked_at <= trouble.at <= time.time()
        ):
            # It failed while we waited for the lock; a queue of us must not each wait it out.
            raise (StoreError if trouble.kind == "store" else UnreachableError)(trouble.message)
        with _uninterrupted():
            renewed = _renew(account, held, held.grant, held.vault)
    report.publish(account.home, [account.name])
    then(account)
    return renewed


def _renew(account: Account, held: Credentials, grant: Grant, ref: VaultRef) -> Credentials:
    try:
        with Vault(account.home, account.name, account.environment) as vault:
            rescued, secrets = vault.latest(ref)
            if rescued != ref:
                account.save(held := replace(held, vault=rescued))
            if secrets is None or secrets.refresh_token is None:
                raise OAuthError("missing")
            return _exchange(account, held, grant, vault, rescued, secrets)
    except OAuthError as error:
        reason = f"the server ended the grant ({plain(error.code)})"
        if error.code == "missing":
            reason = f"its refresh token is gone from the {ref.store} store"
        _note(account, account.credentials(), "ended", reason)
        raise SignInNeededError(account.name, reason) from None
    except (UnreachableError, StoreError) as error:
        kind: TroubleKind = "store" if isinstance(error, StoreError) else "refresh"
        _note(account, account.credentials(), kind, f"The token cannot be renewed. {error.message}")
        raise


def _exchange(
    account: Account, held: Credentials, grant: Grant, vault: Vault, ref: VaultRef, secrets: Secrets
) -> Credentials:
    reserved = vault.reserve(ref)
    with Http(account.network) as http:
        try:
            grant, tokens = _request(http, grant, secrets)
        except AuthsyncError:
            vault.release(reserved)
            raise
        # From the server's rotation to the end of this write, a crash costs the grant.
        vault.fill(
            reserved, replace(secrets, refresh_token=tokens.refresh_token or secrets.refresh_token)
        )
    renewed = replace(held, grant=grant, vault=reserved)
    if tokens.access_token:
        unresolved = held.trouble and held.trouble.kind not in ("refresh", "store")
        renewed = replace(
            renewed,
            access_token=tokens.access_token,
            obtained_at=tokens.obtained_at,
            expires_at=tokens.expires_at,
            scopes=tokens.scopes or held.scopes,
            past_tokens=held.digests,
            trouble=held.trouble if unresolved else None,
        )
    account.save(renewed)
    vault.drop_all_but(reserved, ref)
    if not tokens.access_token:
        raise UnreachableError("The token endpoint sent no usable access token.")
    return renewed


def _request(http: Http, grant: Grant, secrets: Secrets) -> tuple[Grant, Tokens]:
    assert secrets.refresh_token  # noqa: S101 - checked by the caller
    try:
        return grant, grants.refresh(http, grant, secrets.refresh_token, secrets.client_secret)
    except OAuthError as error:
        if not (grant.resource and grants.refuses_resource(error)):
            raise
    return _request(http, replace(grant, resource=None), secrets)


def _note(account: Account, held: Credentials, kind: TroubleKind, message: str) -> None:
    with suppress(AuthsyncError):  # the error that is being noted matters more
        account.save(replace(held, trouble=Trouble(kind, message, time.time(), held.digests[0])))
        report.publish(account.home, [account.name])


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C and SIGTERM, which would drop the only copy of the new refresh token."""
    caught: list[int] = []
    on_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main else ()
    before = {
        each: signal.signal(each, lambda number, _: caught.append(number)) for each in numbers
    }
    done = threading.Event()
    _in_flight.add(done)
    try:
        yield
    finally:
        _in_flight.discard(done)
        done.set()
        for number, handler in before.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])


def finish_rotations() -> None:
    """For a program that rotates on other threads, before it exits."""
    while waiting := list(_in_flight):
        waiting[0].wait()
