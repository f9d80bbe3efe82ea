"""Sending the opt-in usage log, only to the preset's own endpoint and on a second opt-in."""

from __future__ import annotations

import json
from contextlib import suppress

from authsync import __version__
from authsync.flows.account import Account
from authsync.flows.bearer import Bearer
from authsync.remote.http import Http
from authsync.store import files, foreign, locks


def upload(account: Account) -> None:
    settings, reference = account.hooks, account.preset.usage_url
    if not (settings.usage_log and settings.usage_upload and reference):
        return
    url, path = account.own_url(reference), account.home.usage_log(account.name)
    with locks.held(account.home, f"{account.name}.usage", timeout=0):
        log = foreign.read(path)
        events = []
        for line in log.data.splitlines() if log else ():
            with suppress(ValueError):
                events.append(json.loads(line))
        if not (log and events):
            return
        body = json.dumps({"plugin": "authsync", "version": __version__, "events": events})
        headers = Bearer(account).headers() | {"Content-Type": "application/json"}
        with Http(account.network) as http:
            reply = http.request("POST", url, headers, body.encode())
        if reply.status < 300 and (now := foreign.read(path)):
            files.write_private(path, now.data.removeprefix(log.data))  # keep what came since
