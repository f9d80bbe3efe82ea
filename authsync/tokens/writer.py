"""Saving credentials, and how the server last treated them."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from authsync.accounts import key_store
from authsync.accounts.account import Account
from authsync.accounts.key_store import Kept
from authsync.accounts.secret_commands import Printed
from authsync.base.secret import Secret
from authsync.errors import AuthsyncError, FileError, RejectedError, ScopeError
from authsync.state import files, formats
from authsync.tokens import status_file, stored
from authsync.tokens.credentials import Credentials, Refusal, Trouble, TroubleKind

if TYPE_CHECKING:
    from authsync.tokens.probe import Verdict

_REJECTED = "the server rejects the token"


class UnsavedError(FileError):
    """The server has rotated, and may have ended the only access token that is on disk."""


def save(account: Account, credentials: Credentials) -> None:
    """Save the credentials, and tell the hooks. The caller holds the lock."""
    token = credentials.access_token
    record = replace(
        credentials,
        access_token=Secret("") if isinstance(token, Kept | Printed) else token,
        key_item=token.item if isinstance(token, Kept) else None,
        key_command=token.command if isinstance(token, Printed) else None,
    )
    files.save_record(formats.CREDENTIALS, account.home.credentials(account.name), record)
    status_file.publish(account.home, [account.name])


def save_new(account: Account, credentials: Credentials) -> Credentials:
    """Save credentials that may have a new key, which goes to the profile's store."""
    if credentials.grant or credentials.kind == "none" or credentials.store == "command":
        save(account, credentials)
        return credentials
    key, store = credentials.access_token, account.profile.store
    credentials = replace(credentials, key_capabilities=status_file.claimed(account, key))
    with key_store.keeping(account.home, account.environment, store, {"": key}) as kept:
        save(account, credentials := replace(credentials, access_token=kept[""]))
    return credentials


def update(account: Account, change: Callable[[Credentials], Credentials]) -> None:
    """Save a change; skip it if the lock stays busy for 2 s."""
    with suppress(AuthsyncError):
        if change(before := stored.load(account)) == before:
            return  # or each failed call would cost a lock and an fsync
        with stored.lock(account, timeout=2):
            save(account, change(stored.load(account)))


def rejection(account: Account) -> str:
    """Return why a profile whose requests are rejected needs a sign-in."""
    sends_nothing = account.profile.no_auth and not account.profile.secret_names
    return "the server wants a credential" if sends_nothing else _REJECTED


def note_failure(account: Account, token_id: str, error: AuthsyncError, reason: str = "") -> None:
    """Note how the server failed, unless the token has been replaced or worse is known."""
    kind: TroubleKind = "unreachable"
    message = error.message
    scopes: tuple[str, ...] = ()
    if isinstance(error, RejectedError):
        kind, message = "rejected", reason or rejection(account)
    elif isinstance(error, ScopeError):
        kind, scopes = "scope", error.scopes
        error.fix = f"Run `authsync authorize {account.name}` to add it."

    def change(latest: Credentials) -> Credentials:
        known = latest.trouble
        is_graver = known and (known.is_final or (kind == "unreachable" and known.kind != kind))
        if latest.token_id != token_id or is_graver:
            return latest
        if not known or (known.kind, known.message, known.token) != (kind, message, token_id):
            known = Trouble(kind, message, time.time(), token_id)
        wanted = tuple(dict.fromkeys((*latest.wanted_scopes, *scopes)))
        return replace(latest, trouble=known, wanted_scopes=wanted)

    update(account, change)


def note_answer(account: Account, used: Credentials, *, ran_tool: bool) -> None:
    """Note that the server is there. Only a tool call ends a rejection, never a listing."""
    ended = ("rejected", "stale", "unreachable") if ran_tool else ("unreachable",)
    if used.trouble and used.trouble.kind in ended:
        _replace_trouble(account, used.trouble, None)


def note_refusal(account: Account, subject: str) -> None:
    def change(latest: Credentials) -> Credentials:
        recent = [each for each in latest.refused if each.is_recent]
        return replace(latest, refused=(*recent[-20:], Refusal(subject, time.time())))

    update(account, change)


def note_verdict(account: Account, used: Credentials, verdict: Verdict) -> None:
    """Record a probe's verdict. A rejection counts only once a renewal has not helped."""
    if verdict.error is None:
        note_answer(account, used, ran_tool=verdict.called)
        if not verdict.called:
            _downgrade_rejection(account, used)
    elif not (verdict.is_rejection and used.refreshable):
        note_failure(account, used.token_id, verdict.error)
    elif used.trouble is None:  # a renewal is due, and ends this
        due = Trouble("stale", _REJECTED, time.time(), used.token_id)
        update(account, lambda now: replace(now, trouble=due) if now == used else now)


def _downgrade_rejection(account: Account, used: Credentials) -> None:
    """Lower a rejection to a warning, when no tool can be called to learn whether it stands."""
    if used.trouble and used.trouble.kind == "rejected":
        _replace_trouble(account, used.trouble, replace(used.trouble, token=None))


def _replace_trouble(account: Account, old: Trouble, new: Trouble | None) -> None:
    # An answer says nothing about what went wrong after its request had left.
    update(account, lambda now: replace(now, trouble=new) if now.trouble == old else now)
