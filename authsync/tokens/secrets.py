"""Using the vault outside a renewal: reading, checking, unlocking and renaming its secrets."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from authsync.accounts import account as accounts
from authsync.accounts import key_store, registry
from authsync.accounts.account import Account
from authsync.accounts.key_store import Kept
from authsync.base import threads
from authsync.base.secret import Secret
from authsync.errors import SignInNeededError, StoreError, StoreLockedError
from authsync.state import locks
from authsync.state.table import Home
from authsync.tokens import sign_out, stored, writer
from authsync.tokens.credentials import Credentials, Secrets
from authsync.tokens.vault import Vault

if TYPE_CHECKING:
    from authsync.remote.oauth.keys import Prover


def read(account: Account) -> Secrets:
    """Take the lock for it: a rotation empties the slot that they were in."""
    with stored.lock(account):
        return read_under_lock(account, stored.load(account))


def read_under_lock(account: Account, credentials: Credentials) -> Secrets:
    with Vault(account) as vault:
        return (credentials.vault and vault.latest(credentials.vault)[1]) or Secrets()


def prover(account: Account) -> Prover:
    from authsync.remote.oauth.keys import Prover

    if (key := read(account).dpop_key) is None:
        raise SignInNeededError(account.name, "the key that its token is bound to is gone")
    return Prover(key)


def has_secrets(account: Account) -> bool:
    """Prove that the store can be written, and return whether it still holds what it should."""
    with stored.lock(account), Vault(account) as vault:
        ref = stored.load(account).vault
        vault.prove(ref or vault.blank_ref("file"))
        return ref is None or vault.latest(ref)[1] is not None


def ask_to_unlock(account: Account) -> None:
    """Let the keyring show its dialog. No lock is held while the person answers it."""
    if (ref := stored.load(account).vault) is None:
        return
    with Vault(account, may_prompt=True) as vault:
        before = vault.signature(ref)
        latest, secrets = vault.latest(ref)
        if not (secrets and vault.asks_at_each_read):
            return
        # Copy them into an item of this Python's own, which it may read with no dialog.
        with stored.lock(account), threads.deferred():
            credentials = stored.load(account)
            if (credentials.vault, vault.signature(ref)) != (ref, before):
                return  # another process may have spent them while the dialog was open
            reserved = vault.reserve(latest)
            vault.fill(reserved, secrets, file_allowed=False, rotated=True)
            writer.save(account, replace(credentials, vault=reserved))
            with suppress(StoreError):
                vault.drop_all_but(reserved, latest)


def keys_of(account: Account) -> list[Secret]:
    """Return the profile's key and named secrets, not fetched yet. A sign-in's token is no key."""
    credentials = stored.find(account.home, account.name)
    has_key = credentials and credentials.kind == "static" and not credentials.grant
    return [
        *([credentials.access_token] if credentials and has_key else []),
        *account.secrets.values(),
    ]


def unlock_keys(account: Account, may_ask: Callable[[], bool]) -> None:
    """Fetch the keys that are in the keyring, which may show its dialog if `may_ask` agrees."""
    kept = [each for each in keys_of(account) if isinstance(each, Kept)]
    try:
        for each in kept:
            each.reveal()
    except StoreLockedError:
        if not may_ask():
            raise
        key_store.ask_to_unlock(account.home, [each.item for each in kept])


def move_keys(account: Account) -> None:
    """Move the profile's key and named secrets to the store that it should use."""
    with stored.lock(account), threads.deferred():
        accounts.save_secrets(account := accounts.reload(account), move=True)
        if not (credentials := stored.load(account)).grant:
            writer.save_new(account, credentials)


def rename(old: Account, new: Account) -> None:
    """Move the credentials and the profile's file. The caller holds both locks.

    The secrets get a keyring item of the new name, which a later profile of the old name would
    otherwise overwrite. Until the profile's file is renamed, the old sign-in stands whole.
    """
    credentials = stored.find(old.home, old.name)
    with Vault(old) as theirs, Vault(new) as ours, threads.deferred():
        if credentials:
            ref = None
            if credentials.vault and (secrets := theirs.latest(credentials.vault)[1]):
                ref = ours.reserve(ours.blank_ref(credentials.vault.store))
                ours.fill(ref, secrets, file_allowed=old.profile.store != "keyring")
            with locks.hold(old.home, "keyring"):  # or a sweep could miss it under both names
                writer.save(new, replace(credentials, vault=ref))
        os.rename(old.home.profile(old.name), new.home.profile(new.name))
        with suppress(StoreError):
            theirs.drop_all_but(None, credentials.vault if credentials else None)
            sign_out.forget(old)  # last, for nothing else says where the old secrets are


def twin_of(home: Home, name: str) -> str | None:
    """Return the profile whose grant this name, which has no profile, holds a copy of.

    A rename that was killed leaves such a copy. Revoking it would end the profile's sign-in.
    """
    names = registry.names(home)
    copy = None if name in names else stored.find(home, name)
    others = ((each, stored.find(home, each)) for each in names) if copy else ()
    return next((k for k, v in others if v and copy and copy.token_id in v.token_ids), None)
