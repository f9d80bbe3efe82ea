"""The one place that spends refresh tokens. A server revokes the grant if one is used twice."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from authsync.errors import (
    AuthsyncError,
    FileError,
    OAuthError,
    SignInNeededError,
    StoreError,
    UnreachableError,
)
from authsync.flows import interruptions, report
from authsync.flows.account import Account
from authsync.model.credentials import Credentials, Grant, Secrets, Trouble, TroubleKind, VaultRef
from authsync.remote.http import Http
from authsync.remote.oauth import grants
from authsync.remote.oauth.wire import Tokens
from authsync.store.vault import Vault, is_mid_rotation
from authsync.text import plain

FollowUp = Callable[[Account], object]


_QUIET_AFTER_FAILURE = 30  # seconds for which a token that still works is not tried again


class _UnsavedError(FileError):
    """The server has rotated, and may have ended the only access token that is on disk."""


def sync_quietly(account: Account) -> None:
    """The token is safe in the store by now; a config that failed is for `status` to show."""
    from authsync.flows import sync

    with suppress(AuthsyncError, OSError):
        sync.run(account.home, [account.name])


def current(
    account: Account, *, hopeful: bool = False, then: FollowUp = sync_quietly
) -> Credentials:
    """Credentials that should work now, rotated first if they are due."""
    held = account.signed_in(hopeful=hopeful)
    now = time.time()
    if not is_due(account, held, now):
        return held
    if _failure_since(held, now - _QUIET_AFTER_FAILURE) and not held.is_expired(now):
        return held
    try:
        return rotate(account, held.digests[0], then=then)
    except (SignInNeededError, _UnsavedError):
        raise
    except AuthsyncError:
        if held.is_expired(time.time()):
            raise
        return held


def _failure_since(held: Credentials, moment: float) -> Trouble | None:
    trouble = held.trouble
    is_recent = trouble and trouble.is_failed_rotation and moment <= trouble.at <= time.time()
    return trouble if is_recent else None


def is_due(account: Account, held: Credentials, now: float) -> bool:
    return held.is_due(now) or is_mid_rotation(account.home, account.name, held)


def rotate(account: Account, seen: str, *, then: FollowUp = sync_quietly) -> Credentials:
    """Replace the access token whose digest is `seen`, unless someone else already has."""
    asked_at, before = time.time(), account.signed_in(hopeful=True)
    with account.lock():
        held = account.signed_in(hopeful=True)
        # Some servers answer a refresh with the same access token.
        if held.digests[0] != seen or held.obtained_at != before.obtained_at:
            return held
        if not (held.refreshable and held.grant and held.vault):
            reason = "the server rejected the token, and it has no refresh token"
            _note(account, held, "rejected", reason)
            raise SignInNeededError(account.name, reason)
        if trouble := _failure_since(held, asked_at):
            # It failed while we waited for the lock; a queue of us must not each wait it out.
            if trouble.kind == "store":
                raise StoreError(trouble.message, f"Run `authsync diagnose {account.name}`.")
            raise UnreachableError(trouble.message)
        with interruptions.put_off():  # or the only new refresh token could be dropped
            renewed = _renew(account, held, held.grant, held.vault)
    report.publish(account.home, [account.name])
    then(account)
    return renewed


def ask_to_unlock(account: Account, held: Credentials) -> None:
    """Let the keyring show its dialog. No lock is held while the person answers it."""
    if held.vault:
        with Vault(account.home, account.name, account.environment, may_prompt=True) as vault:
            vault.read(held.vault)


def _renew(account: Account, held: Credentials, grant: Grant, ref: VaultRef) -> Credentials:
    try:
        with Vault(account.home, account.name, account.environment) as vault:
            rescued, secrets = vault.latest(ref)
            if rescued != ref:
                cut_short = Trouble("refresh", "A renewal was cut short.", held.obtained_at)
                _save_rotated(account, held := replace(held, vault=rescued, trouble=cut_short))
            if secrets is None or secrets.refresh_token is None:
                vault.prove(ref)  # a keyring that is switched off seems empty, too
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
        kept = replace(secrets, refresh_token=tokens.refresh_token or secrets.refresh_token)
        vault.fill(reserved, kept, rotated=True)
    renewed = replace(held, grant=grant, vault=reserved)
    if tokens.access_token:
        unresolved = held.trouble and not held.trouble.is_failed_rotation
        renewed = replace(
            renewed,
            access_token=tokens.access_token,
            obtained_at=tokens.obtained_at,
            expires_at=tokens.expires_at,
            scopes=tokens.scopes or held.scopes,
            past_tokens=held.digests,
            trouble=held.trouble if unresolved else None,
        )
    _save_rotated(account, renewed)
    with suppress(FileError):  # a spent token that stays behind is no reason to fail
        vault.drop_all_but(reserved, ref)
    if not tokens.access_token:
        raise UnreachableError("The token endpoint sent no usable access token.")
    return renewed


def _save_rotated(account: Account, credentials: Credentials) -> None:
    try:
        account.save(credentials)
    except FileError as error:
        raise _UnsavedError(error.message, error.fix) from None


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
