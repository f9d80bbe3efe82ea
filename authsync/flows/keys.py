"""The user's own keys: finding a new one for a profile, and never erasing the last copy of one."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import field, replace
from functools import cached_property
from urllib.parse import quote

from authsync.accounts import account as accounts
from authsync.accounts import drafts, key_store
from authsync.accounts.account import Account
from authsync.accounts.key_store import Kept
from authsync.accounts.secret_commands import Printed
from authsync.base import urls
from authsync.base.frozen import frozen
from authsync.base.secret import Secret
from authsync.configs import ledger, ownership, sync
from authsync.configs.delivery import Login
from authsync.configs.outcome import Entry, FilePlan, Outcome
from authsync.discovery import entries, inventory, local
from authsync.discovery.inventory import Sighting
from authsync.discovery.reading import Identity
from authsync.discovery.values import MissingError
from authsync.errors import AuthsyncError, StoreError
from authsync.flows import attempts, connect
from authsync.flows.connect import Request
from authsync.state.table import Home
from authsync.tokens import secrets as vault_secrets
from authsync.tokens import stored


@frozen
class NewKey:
    """A key, or another secret, that the user has changed since it was taken over."""

    account: Account
    source: str  # ends the phrase "the new key ..."
    key: Secret
    secrets: dict[str, Secret] = field(default_factory=dict)

    def request(self) -> Request:
        draft = drafts.draft(self.account.home, self.account.name, None, None)
        draft = replace(draft.taking(self.secrets), keeps_account=True)
        return Request(draft, self.key, needs_proof=True)


def find_new(home: Home, names: list[str]) -> list[NewKey]:
    """Find the keys that were pasted into our entries, and the new values of variables."""
    known = ((name, stored.find(home, name)) for name in names)
    with_keys = [name for name, credentials in known if credentials and not credentials.grant]
    plan = sync.plan(home, with_keys) if with_keys else Outcome()
    found = (
        _pasted(login, plan.entries(name)) or _from_variables(login, plan.entries(name))
        for name, login in plan.logins.items()
        if login.has_token
    )
    return list(filter(None, found))


def adopt_new(home: Home, names: list[str]) -> Iterator[str]:
    """Try each new key, keep it if it works, and yield how that went. The caller then syncs."""
    for each in find_new(home, names):
        try:
            with attempts.sign_in_lock(each.account):
                draft = each.request().draft
                if each.account.profile.is_local:
                    signed_in = connect.run_once(draft).signed_in
                else:
                    connect.snapshot_and_verify(signed_in := connect.with_token(draft, each.key))
        except AuthsyncError as error:
            yield f"{each.account.name} did not take the key {each.source}. {error}"
        else:
            yield f"{each.account.name} has the new key {each.source}."
            yield from signed_in.notes


def move_out_of_profile(account: Account) -> None:
    """Take the secrets that were typed into a profile's file out of it."""
    profile = account.profile
    if not profile.is_local:
        accounts.move_secrets_out(account)
    elif (found := local.with_slots(profile.command, profile.env)).secrets:
        draft = drafts.local(account.home, account.name, found.command)
        draft.changed(lambda it: replace(it, env=found.env)).with_secrets(found.secrets).save()


def move_to_keyring(home: Home, names: list[str]) -> None:
    """Move the keys that are in files to the keyring, if there is one and the profile allows it."""
    for name in names:
        with suppress(AuthsyncError):  # the check of the store says why
            vault_secrets.move_keys(accounts.load(home, name))
    connect.tidy_keys(home, names)


def _pasted(login: Login, placed: list[tuple[FilePlan, Entry]]) -> NewKey | None:
    for file, entry in placed:
        key = None if file.cached else ownership.pasted_key(entry.before or {}, file.host, login)
        if key:
            return NewKey(login.account, f"in {file.path}", key)
        is_ours = entries.served_profile(entries.command_of(entry.before or {}), "bridge")
        if is_ours and (secrets := local.pasted(entry.before or {}, login.account.profile)):
            return NewKey(login.account, f"in {file.path}", Secret(""), secrets)
    return None


def _from_variables(login: Login, placed: list[tuple[FilePlan, Entry]]) -> NewKey | None:
    account, credentials = login.account, login.credentials
    if not (credentials and credentials.is_imported) or account.profile.commands:
        return None
    values = []
    for written in _indirect(placed):
        identity = _with_own_secrets(written, account, credentials.access_token)
        key = identity.key.secret if identity.key else credentials.access_token
        # A shell that was opened before the last change still has the key of that time.
        is_old = key != credentials.access_token and key.digest() in credentials.past_tokens
        changed = (v for k, v in identity.secrets.items() if v != account.secrets[k])
        is_old = is_old or any(accounts.was_replaced(account, each) for each in changed)
        if urls.same(identity.url, account.url) and not is_old:
            values.append((key, account.secrets | identity.secrets))
    current = credentials.access_token, account.secrets
    new = next((each for each in values if each != current), None)
    if new is None or (current in values and login.is_proven):
        return None
    return NewKey(account, "in its variable", *new)


def _with_own_secrets(found: Identity, account: Account, key: Secret) -> Identity:
    """Keep the profile's secret where an entry has an item's name, or a command, for a value."""

    def own(secret: Secret, ours: Secret) -> Secret:
        is_value = not (isinstance(secret, Printed) or key_store.items_in(secret.reveal()))
        return secret if is_value else ours

    secrets = {
        k: own(v, account.secrets[k]) for k, v in found.secrets.items() if k in account.secrets
    }
    given = found.key and replace(found.key, secret=own(found.key.secret, key))
    return replace(found, key=given, secrets=secrets)


def _indirect(placed: list[tuple[FilePlan, Entry]]) -> Iterator[Identity]:
    """Yield what the user's entries would send today, where that is not written in them."""
    for file, entry in placed:
        if entry.original and entry.placement and not entry.placement.created:
            folder = None if file.cached else os.path.dirname(file.path)
            now = local.read_any(
                entry.original, file.host, {} if file.folder else os.environ, folder
            )
            written = local.read_any(entry.original, file.host, {})
            if now and written and not (now.problem or now.identity.missing):
                yield from [now.identity] if now.identity != written.identity else []


def fetch_for_logout(account: Account, known: ledger.Ledger, *, force: bool) -> list[str]:
    """Have the keys at hand that a logout may have to give back. Return its warnings.

    Unless `force`, a keyring that withholds one stops the logout before it has changed anything.
    """
    home, name = account.home, account.name
    credentials, items = stored.find(home, name), ledger.items_of(known, name)
    if credentials and (credentials.is_imported or credentials.grant):
        items |= {each.item for each in vault_secrets.keys_of(account) if isinstance(each, Kept)}
    try:
        lacking = key_store.require(home, items, force=force)
    except StoreError as error:
        again = "Give the key again" if isinstance(error, key_store.LostError) else "Open it"
        fix = f"{again} and retry, or add `--force` to go on without the key of {name}."
        raise StoreError(error.message, fix) from None
    return [
        f"The keyring did not give up its item {item}. That name stands in the key's place."
        for item in lacking
    ]


def clear_keyring(home: Home) -> list[str]:
    """Delete the keys that a logout has left unused. Return what failed."""
    try:
        key_store.sweep(home, from_copies=True)
    except StoreError as error:
        return [f"The keyring still holds a key, until a later logout or sign-in. {error.message}"]
    return []


class Orphans:
    """Finds the imported secrets that a logout has had no entry to give back to."""

    def __init__(self, home: Home, restored: Outcome) -> None:
        self._home, self._restored = home, restored

    def keep(self, account: Account) -> bool:
        """Keep a copy of the account's, and return whether it had any. Hold its lock."""
        lost = [each for each in self._imported(account) if not self._is_back(account, each)]
        if lost:
            values = [each.reveal() for each in lost]
            ledger.keep_values(
                self._home, [{"profile": account.name, "url": account.url, "was": values}]
            )
        return bool(lost)

    def _imported(self, account: Account) -> list[Secret]:
        credentials = stored.find(self._home, account.name)
        if not (credentials and credentials.is_imported):
            return []
        found = [*account.secrets.values(), None if credentials.grant else credentials.access_token]
        if account.profile.oauth.client_id:
            with suppress(StoreError):
                found.append(vault_secrets.read_under_lock(account, credentials).client_secret)
        stored_ones = (each for each in found if each and not isinstance(each, Printed))
        return [each for each in stored_ones if each.reveal()]

    def _is_back(self, account: Account, secret: Secret) -> bool:
        """Whether it stands in a config again, or an entry gets it from somewhere else."""
        forms = (text := secret.reveal(), quote(text, safe=""), json.dumps(text)[1:-1])
        contents = (file.after.data for file in self._restored.files if file.after)
        if any(form.encode() in data for data in contents for form in forms):
            return True
        own = {(file.path, entry.name) for file, entry in self._restored.entries(account.name)}
        return any(
            secret in each.identity.all_secrets
            or each.identity.missing
            or isinstance(each.reading.problem, MissingError)
            or len(each.identity.all_secrets) > len(each.plaintext)
            for each in self._sightings
            if (
                urls.same(each.identity.url, account.url)
                if account.url
                else (each.file.path, each.entry) in own
            )
        )

    @cached_property
    def _sightings(self) -> list[Sighting]:
        return inventory.take(inventory.found_hosts(), os.environ, ()).sightings
