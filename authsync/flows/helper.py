"""Headers for a host that does not say why it asks, waits 10 s, and gives no second chance."""

from __future__ import annotations

import os
import subprocess
import time
from contextlib import suppress

from authsync import launch
from authsync.errors import RejectedError, RemoteError, UsageError
from authsync.flows import health, probe, rotate
from authsync.flows.account import Account
from authsync.hosts import catalog
from authsync.model import urls
from authsync.model.credentials import Credentials
from authsync.remote.http import Http
from authsync.text import plain

_CHECK_DEADLINE = 3
_BUDGET = 7.5  # the rest of the ten seconds is for starting Python on a busy machine
_RECONNECT = 5  # how long the host may take to use what it is given
_SYNC_PATIENCE = 1


def checked_headers(account: Account) -> dict[str, str]:
    _refuse_other_servers(account)
    give_up = time.monotonic() + _BUDGET
    held = account.signed_in(hopeful=True)
    if not _is_due(account, held) and _rejection(account, held, _CHECK_DEADLINE):
        _replace_rejected(account, held, give_up)
        return account.headers(account.signed_in().access_token)
    held = account.signed_in(hopeful=True)  # the daemon may have rotated during the check
    if _is_due(account, held):
        held = _rotated_elsewhere(account, held, give_up)
    return account.headers(held.access_token)


def _refuse_other_servers(account: Account) -> None:
    for host in catalog.everyone():
        asked = os.environ.get(host.config.helper_url_variable or "")
        if asked and not urls.same(asked, account.url):
            raise UsageError(
                f"The token of {account.name} is not for {plain(asked)}.",
                "Remove the helper from that entry.",
            )


def _is_due(account: Account, held: Credentials) -> bool:
    """A little early: the daemon's rotation could end the token before the host has used it."""
    lifetime = (held.expires_at or held.obtained_at) - held.obtained_at
    return rotate.is_due(account, held, time.time() + min(_RECONNECT, lifetime / 5))


def _rejection(account: Account, held: Credentials, seconds: float) -> RejectedError | None:
    """A server that cannot be reached has not rejected anything."""

    def check() -> probe.Verdict:
        headers = account.headers(held.access_token)
        return probe.with_headers(account, headers, deadline=seconds + 1, control=False)

    try:
        verdict = Http(account.network).within(seconds, account.url, check)
    except RemoteError:
        return None
    probe.remember(account, held, verdict)  # not in that thread, which our exit may cut short
    return verdict.error if isinstance(verdict.error, RejectedError) else None


def _replace_rejected(account: Account, rejected: Credentials, give_up: float) -> None:
    if not rejected.refreshable or health.is_hopeless(rejected):
        return
    held = _rotated_elsewhere(account, rejected, give_up)
    seconds = min(_CHECK_DEADLINE, give_up - time.monotonic())
    if held.digests[0] == rejected.digests[0] or seconds <= 0:
        return
    # If this one fails too, only we can tell `status`, and stop a rotation at every call.
    if error := _rejection(account, held, seconds):
        health.failed(account, held.digests[0], error)


def _rotated_elsewhere(account: Account, old: Credentials, give_up: float) -> Credentials:
    """In a process that the host will not kill with us, which could cost the grant."""

    def is_replaced() -> bool:
        return account.signed_in(hopeful=True).digests[0] != old.digests[0]

    if not is_replaced():
        command = launch.command(account.home, "upkeep", account.name, "--rotate", old.digests[0])
        quiet = subprocess.DEVNULL
        child = subprocess.Popen(
            command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True
        )
        while child.poll() is None and not is_replaced() and time.monotonic() < give_up:
            time.sleep(0.02)
        with suppress(subprocess.TimeoutExpired):  # it may be waiting for this host's own lock
            child.wait(max(0, min(_SYNC_PATIENCE, give_up - time.monotonic())))
    return account.signed_in(hopeful=True)
