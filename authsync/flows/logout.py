"""Signing out: take back what we wrote, revoke the grant, and forget it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field

from authsync import status
from authsync.errors import AuthsyncError, FileError, RemoteError, StoreError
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
        held = None
        with suppress(status.DamagedFileError):
            held = account.stored()
        if held:  # first, so that the daemon does not put entries back behind us
            account.save(held.logged_out())
        outcome = LoggedOut(sync.run(home, [account], sync.Options(leaving=True)))
        if held:
            _revoke(account, held, vault, outcome)
        try:
            vault.drop_all_but(None, held.vault if held else None, strict=True)
        except StoreError as error:
            outcome.failures.append(f"The keyring still holds the secrets. {error.message}")
        if not outcome.configs.failed and not outcome.failures:
            _forget(home, name)
    report.publish(home, [name])
    with suppress(AuthsyncError):
        report.note_sign_in(home, name, None)
    return outcome


def _account(home: Home, name: str) -> Account:
    """Even a broken profile or preset must not keep someone signed in."""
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


def _revoke(account: Account, held: Credentials, vault: Vault, outcome: LoggedOut) -> None:
    by_hand = "Revoke it in the provider's settings."
    if not (held.grant and held.grant.revocation_endpoint):
        outcome.warnings.append(f"The server offers no way to revoke this token. {by_hand}")
        return
    secrets, unread = Secrets(), None
    try:
        secrets = (vault.latest(held.vault)[1] if held.vault else None) or secrets
    except (StoreError, FileError) as error:
        unread = error
    caller = Caller(held.grant.client, secrets.client_secret)
    tokens = (("refresh_token", secrets.refresh_token), ("access_token", held.access_token))
    for kind, token in ((kind, token) for kind, token in tokens if token and token.reveal()):
        try:
            with Http(account.network) as http:
                grants.revoke(http, held.grant.revocation_endpoint, caller, token, kind)
            outcome.revoked = unread is None
        except RemoteError as error:
            if not outcome.revoked:  # not every server can revoke an access token as well
                outcome.revocation_failed = True
                outcome.warnings.append(f"The grant was not revoked. {error.message} {by_hand}")
            return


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
