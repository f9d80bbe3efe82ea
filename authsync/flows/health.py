"""Remembering how the MCP server last treated us, so that no card says all is well when not."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import replace

from authsync.errors import AuthsyncError, RejectedError, ScopeError
from authsync.flows import report
from authsync.flows.account import Account
from authsync.model.credentials import Credentials, Trouble, TroubleKind

_HOPELESS_FOR = 60


def is_hopeless(held: Credentials) -> bool:
    """A brand-new token has just been rejected too, so another rotation would only be wasted."""
    trouble = held.trouble
    return bool(
        held.refreshable
        and trouble
        and trouble.kind == "rejected"
        and 0 <= time.time() - trouble.at < _HOPELESS_FOR
    )


def failed(account: Account, token: str, error: AuthsyncError) -> None:
    """`token` is the digest of the token that was used. If it was replaced since, this is moot."""
    kind: TroubleKind = "unreachable"
    message = error.message
    scopes: tuple[str, ...] = ()
    if isinstance(error, RejectedError):
        kind, message = "rejected", "the server rejects the token"
    elif isinstance(error, ScopeError):
        kind, scopes = "scope", error.scopes
        error.fix = f"Run `authsync authorize {account.name}` to add it."
    with suppress(AuthsyncError), account.lock(timeout=2):
        held = account.credentials()
        known = held.trouble
        graver = known and (known.kind == "ended" or (kind == "unreachable" and known.kind != kind))
        wanted = tuple(dict.fromkeys((*held.wanted_scopes, *scopes)))
        # A repeat is not written: each failed call would cost an fsync, and put off the next try.
        repeated = known and (known.kind, known.message, known.token) == (kind, message, token)
        if (
            held.digests[0] == token
            and not graver
            and (not repeated or wanted != held.wanted_scopes)
        ):
            trouble = Trouble(kind, message, time.time(), token)
            _save(account, replace(held, trouble=trouble, wanted_scopes=wanted))


def answered(account: Account, held: Credentials, *, accepted: bool) -> None:
    """The server is there. `accepted` if it also ran a tool: a listing proves nothing."""
    mended = ("rejected", "unreachable") if accepted else ("unreachable",)
    if held.trouble and held.trouble.kind in mended:
        with suppress(AuthsyncError), account.lock(timeout=2):
            latest = account.credentials()
            # An answer says nothing about what went wrong after its request had left.
            if latest.trouble == held.trouble:
                _save(account, replace(latest, trouble=None))


def _save(account: Account, credentials: Credentials) -> None:
    account.save(credentials)
    report.publish(account.home, [account.name])
