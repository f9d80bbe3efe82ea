"""Signing out: take back what we wrote, revoke the grant, and forget it."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass, field

from authsync import status
from authsync.errors import AuthsyncError, RemoteError, StoreAbsentError, StoreError
from authsync.flows import account as accounts
from authsync.flows import report, sync
from authsync.flows.account import Account
from authsync.model.credentials import Credentials, Secrets
from authsync.model.preset import Preset
from authsync.model.profile import Profile
from authsync.paths import Home
from authsync.remote.http import Http
from authsync.remote.oauth import grants
from authsync.remote.oauth.wire import Caller
from authsync.store import files, profiles, snapshots
from authsync.store.vault import Vault

_LEAVING = sync.Options(leaving=True)
_BY_HAND = "Revoke it in the provider's settings."


@dataclass
class LoggedOut:
    configs: sync.Outcome
    revoked: bool = False
    revocation_failed: bool = False
    warnings: list[str] = field(default_factory=list)  # what only the provider can finish
    failures: list[str] = field(default_factory=list)


def logout(home: Home, name: str) -> LoggedOut:
    """Safe to repeat: the profile goes last, and stays while a config still holds our entry."""
    account = _account(home, name)
    with account.lock(), Vault(home, name, account.environment) as vault:
        # All is read first, so that a file from a newer authsync stops us before any change.
        for path in (home.profile, home.environment, home.snapshot):
            files.refuse_newer(path(name))
        held = None
        with suppress(status.DamagedFileError):
            held = account.stored()
        secrets = _secrets(held, vault)
        outcome = LoggedOut(sync.plan(home, [account], _LEAVING))
        if held:
            account.save(held.leaving())
            report.publish(home, [name])
            _revoke(account, held, secrets, outcome)
            account.save(held.logged_out())  # so that the daemon puts no entry back behind us
        outcome.configs = sync.run(home, [account], _LEAVING)
        _drop_secrets(account, held, vault, outcome)
        if not outcome.configs.failed and not outcome.failures:
            _forget(home, name)
    report.publish(home, [name])
    with suppress(AuthsyncError):
        report.note_sign_in(home, name, None)
    return outcome


def _account(home: Home, name: str) -> Account:
    """Even a broken profile or preset must not keep someone signed in."""
    if not os.path.exists(home.profile(name)) and name in status.read(home)["profiles"]:
        report.publish(home, [name])  # all that a logout killed at its very end has left to do
    profiles.require(home, name)
    try:
        return accounts.load(home, name)
    except AuthsyncError:
        held = files.load_record(Credentials, home.credentials(name))
        if held is None:
            raise
        return Account(
            home, name, Profile(held.url), Preset(name), accounts.environment(home, name)
        )


def _secrets(held: Credentials | None, vault: Vault) -> Secrets:
    with suppress(StoreError):  # it fails again when they are dropped, and is reported then
        return (vault.latest(held.vault)[1] if held and held.vault else None) or Secrets()
    return Secrets()


def _revoke(account: Account, held: Credentials, secrets: Secrets, outcome: LoggedOut) -> None:
    if not (held.grant and held.grant.revocation_endpoint):
        outcome.warnings.append(f"The server offers no way to revoke this token. {_BY_HAND}")
        return
    caller = Caller(held.grant.client, secrets.client_secret)
    tokens = (("refresh_token", secrets.refresh_token), ("access_token", held.access_token))
    for kind, token in ((kind, token) for kind, token in tokens if token and token.reveal()):
        try:
            with Http(account.network) as http:
                grants.revoke(http, held.grant.revocation_endpoint, caller, token, kind)
        except RemoteError as error:
            if not outcome.revoked:  # not every server can revoke an access token as well
                outcome.revocation_failed = True
                outcome.warnings.append(f"The grant was not revoked. {error.message} {_BY_HAND}")
            return
        outcome.revoked = secrets.refresh_token is not None or not held.refreshable
        if not outcome.revoked:
            outcome.warnings.append(
                "The refresh token could not be read, so only the access token was revoked."
            )


def _drop_secrets(
    account: Account, held: Credentials | None, vault: Vault, outcome: LoggedOut
) -> None:
    ref = held.vault if held else None
    if held is None:
        outcome.warnings.append(f"No credentials were left to revoke a grant with. {_BY_HAND}")
        if account.profile.store != "file":  # nothing says whether the keyring has any
            ref = vault.blank_ref("keyring")
    try:
        vault.drop_all_but(None, ref, strict=True)
    except StoreError as error:
        if held or not isinstance(error, StoreAbsentError):
            outcome.failures.append(f"The keyring still holds the secrets. {error.message}")


def _forget(home: Home, name: str) -> None:
    snapshots.remove(home, name)
    for path in (
        home.usage_log,
        home.preset_copy,
        home.credentials,
        home.environment,
        home.profile,
    ):
        files.remove(path(name))
