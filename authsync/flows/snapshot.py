"""Taking the capability snapshot. A fetch that fails keeps the last good one, marked stale."""

from __future__ import annotations

import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace

from authsync.errors import AuthsyncError, RemoteError
from authsync.flows import catalog, health, report
from authsync.flows.account import Account
from authsync.flows.bearer import Bearer
from authsync.model.records import Json
from authsync.model.snapshot import Snapshot
from authsync.remote.http import Http
from authsync.store import files, locks, snapshots
from authsync.text import plain


def is_stale(account: Account) -> bool:
    summary = snapshots.summary(account.home, account.name)
    return summary is None or summary.is_stale(time.time())


def take(account: Account, *, afresh: bool = False) -> Snapshot:
    """`afresh` ignores the last one, which may have been another account's or project's."""
    home, name = account.home, account.name
    seen = files.signature(home.snapshot(name))
    with locks.held(home, f"{name}.snapshot", timeout=180):
        before = snapshots.load(home, name)
        if (
            before
            and not (afresh or before.failure)
            and files.signature(home.snapshot(name)) != seen
        ):
            return before  # someone fetched it while we waited
        try:
            snapshot = _fetch(account, None if afresh else before)
            account.credentials()  # a logout meanwhile must not be left with a snapshot
            snapshots.save(home, name, snapshot)
        except AuthsyncError as error:
            if before and not before.failure:
                etag = None if afresh else before.etag
                snapshots.save(home, name, replace(before, failure=plain(error.message), etag=etag))
            raise
        finally:
            report.publish(home, [name])
    return snapshot


def _fetch(account: Account, before: Snapshot | None) -> Snapshot:
    bearer = Bearer(account)
    with bearer.client() as client:
        listed = client.list_tools()
    if bearer.held:
        health.answered(account, bearer.held, accepted=False)
    tools = {tool["name"]: tool for tool in listed}
    repeated = [name for name, times in Counter(t["name"] for t in listed).items() if times > 1]
    if account.preset.catalog:
        actions, etag = catalog.fetch(bearer, account.preset.catalog, before)
    else:
        actions, etag = [_action(tool) for tool in tools.values()], None
    return Snapshot(time.time(), tuple(actions), tuple(tools), tuple(repeated), etag)


def _action(tool: Json) -> Json:
    hints = tool["annotations"] if isinstance(tool.get("annotations"), dict) else {}
    read_only = hints.get("readOnlyHint") is True
    action = {
        "action": tool["name"],
        "summary": plain(tool.get("description") or tool.get("title") or ""),
        "read_only": read_only,
        # The specification's default: a tool that may write may destroy, unless it says not.
        "destructive": hints.get("destructiveHint", not read_only) is not False,
        "input_schema": tool.get("inputSchema"),
    }
    return action | ({"output_schema": tool["outputSchema"]} if "outputSchema" in tool else {})


def clear_server_cache(account: Account) -> None:
    """Ask the server to drop its own cache, where the preset can and the user has opted in."""
    source = account.preset.catalog
    if account.profile.clear_cache and source and source.clear_cache_url:
        with Http(account.network) as http, suppress(RemoteError):
            url = account.own_url(source.clear_cache_url)
            http.request("POST", url, Bearer(account).headers(), b"")
