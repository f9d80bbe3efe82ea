"""The routine care of one profile, for the daemon and for hooks that run without one."""

from __future__ import annotations

import time
from contextlib import suppress

from authsync.errors import AuthsyncError
from authsync.flows import probe, rotate, snapshot, sync
from authsync.flows.account import Account
from authsync.model.credentials import Credentials

_RECHECK_AFTER = 60


def needs_recheck(held: Credentials) -> bool:
    """A server that was failing may be well again, and only asking will tell."""
    trouble = held.trouble
    doubtful = trouble is not None and trouble.kind in ("unreachable", "rejected")
    return doubtful and not held.sign_in_reason(time.time())


def after_refusal(account: Account) -> None:
    """An editor says that a call was refused. Its own token may just be old, so ask first."""
    trouble = account.credentials().trouble
    if not (trouble and trouble.kind == "rejected" and time.time() - trouble.at < _RECHECK_AFTER):
        verdict = probe.mend(account)
        if not verdict.called and verdict.error is None:  # no tool to ask with; believe the editor
            held = account.credentials()
            if held.refreshable and time.time() - held.obtained_at > _RECHECK_AFTER:
                rotate.rotate(account, held.digests[0])
    sync.run(account.home, [account.name])


def catch_up(account: Account) -> None:
    """Each step is tried even if the one before it failed; failures show in the status file."""
    with suppress(AuthsyncError):
        rotate.current(account, then=lambda _: None)
    with suppress(AuthsyncError):
        sync.run(account.home, [account.name])
    with suppress(AuthsyncError):
        if account.signed_in(hopeful=True).trouble:
            probe.mend(account)
    with suppress(AuthsyncError):
        if snapshot.is_stale(account):
            snapshot.take(account)
