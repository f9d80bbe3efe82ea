"""Headers for a host that does not say why it asks, waits 10 s, and gives no second chance."""

from __future__ import annotations

import os
import subprocess
import time
from contextlib import suppress

from authsync import launch
from authsync.errors import RejectedError, RemoteError, UsageError
from authsync.flows import probe, rotate
from authsync.flows.account import Account
from authsync.hosts import catalog
from authsync.model import urls
from authsync.model.credentials import Credentials
from authsync.remote.http import Http
from authsync.text import plain

_CHECK_DEADLINE = 3
_BUDGET = 8


def checked_headers(account: Account) -> dict[str, str]:
    _refuse_other_servers(account)
    give_up = time.monotonic() + _BUDGET
    held = account.signed_in(hopeful=True)
    if rotate.is_due(account, held, time.time()) or _is_rejected(account, held):
        _rotate_elsewhere(account, held, give_up)
        held = account.signed_in()
    else:
        held = account.signed_in(hopeful=True)  # the daemon may have rotated during the check
    return account.headers(held.access_token)


def _refuse_other_servers(account: Account) -> None:
    for host in catalog.everyone():
        asked = os.environ.get(host.config.helper_url_variable or "")
        if asked and not urls.same(asked, account.url):
            raise UsageError(
                f"The token of {account.name} is not for {plain(asked)}.",
                "Remove the helper from that entry.",
            )


def _is_rejected(account: Account, held: Credentials) -> bool:
    """A server that cannot be reached has not rejected anything."""

    def check() -> bool:
        verdict = probe.stored_token(account, held, deadline=_CHECK_DEADLINE, control=False)
        return isinstance(verdict.error, RejectedError)

    try:
        return Http(account.network).within(_CHECK_DEADLINE, account.url, check)
    except RemoteError:
        return False


def _rotate_elsewhere(account: Account, held: Credentials, give_up: float) -> None:
    """In a process that the host will not kill with us, which could cost the grant."""
    command = launch.command(account.home, "upkeep", account.name, "--rotate", held.digests[0])
    quiet = subprocess.DEVNULL
    child = subprocess.Popen(
        command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True
    )
    with suppress(subprocess.TimeoutExpired):
        child.wait(max(0, give_up - time.monotonic()))
