"""A preset's catalog: the actions behind a dispatcher tool, fetched whole or as a delta."""

from __future__ import annotations

import re
from typing import Any
from urllib.parse import urlencode

from authsync import results
from authsync.errors import RejectedError, RemoteError
from authsync.flows.bearer import Bearer
from authsync.model import urls
from authsync.model.preset import Catalog
from authsync.model.records import Json
from authsync.model.snapshot import MAX_ACTIONS, Snapshot
from authsync.remote.http import MESSAGE_LIMIT, Http, Reply
from authsync.text import plain


def fetch(
    bearer: Bearer, catalog: Catalog, before: Snapshot | None
) -> tuple[list[Json], str | None]:
    """The actions and their ETag."""
    etag = before.etag if before else None
    known: dict[str, Json] = {row["action"]: row for row in before.actions} if before else {}
    reply = _get(bearer, catalog, etag)
    if reply.status == 304 and etag:
        return list(known.values()), etag
    if reply.status != 200:
        raise reply.no_verdict()
    body = reply.json()
    table = body if isinstance(body, dict) else {}
    marked = any(table.get(key) not in (None, False) for key in catalog.delta_markers)
    is_delta = marked and etag is not None  # without an ETag, we asked for the whole
    rows = _rows(body, catalog)
    if rows is None and not is_delta:
        raise RemoteError(f"{urls.shown(reply.url)} answered with no catalog.", "Try again later.")
    actions = _merge(known if is_delta else {}, rows or [], table, catalog)
    if len(actions) > MAX_ACTIONS:
        raise RemoteError("The catalog is over the limit of 100,000 actions.", "Tell its operator.")
    found = table.get(catalog.etag) or reply.headers.get("etag")
    tag = found.removeprefix("W/").strip('"') if isinstance(found, str) else ""
    return actions, tag if re.fullmatch(r"[!#-~]{1,256}", tag) else None


def _get(bearer: Bearer, catalog: Catalog, etag: str | None) -> Reply:
    url = bearer.account.own_url(catalog.url)
    asking = {"Accept": "application/json"}
    if etag:
        asking["If-None-Match"] = f'"{etag}"'
        query = {key: value.replace("{etag}", etag) for key, value in catalog.delta_query.items()}
        url += ("&" if "?" in url else "?") + urlencode(query) if query else ""
    with Http(bearer.account.network) as http, bearer.watching():
        attempt = 1
        while True:
            sent = bearer.headers()
            reply = http.request("GET", url, sent | asking, deadline=30, limit=MESSAGE_LIMIT)
            if reply.status != 401:
                return reply
            if not bearer.renew(sent, attempt):
                raise RejectedError("The catalog rejected the token (HTTP 401).")
            attempt += 1


def _rows(body: Any, catalog: Catalog) -> list[Json] | None:
    """None if this is not a catalog at all, which must not pass for an empty one."""
    rows = body
    if isinstance(body, dict):
        groups = body.get(catalog.groups)
        rows = body.get(catalog.rows)
        if isinstance(groups, dict):
            rows = [row for group in groups.values() if isinstance(group, list) for row in group]
    if not isinstance(rows, list):
        return None
    return [row for row in rows if isinstance(row, dict) and isinstance(row.get(catalog.name), str)]


def _merge(known: dict[str, Json], rows: list[Json], table: Json, catalog: Catalog) -> list[Json]:
    for row in rows:
        if row.get(catalog.removed_flag or "") or not _is_kept(row, catalog):
            known.pop(row[catalog.name], None)
        else:
            known[row[catalog.name]] = _action(row, catalog)
    removed = table.get(catalog.removed_rows or "")
    for name in removed if isinstance(removed, list) else ():
        known.pop(str(name), None)
    return list(known.values())


def _is_kept(row: Json, catalog: Catalog) -> bool:
    for rule in catalog.rules:
        value = _field(row, rule.field)
        if isinstance(value, str) and re.search(rule.matches, value):
            return rule.keep
    return True


def _action(row: Json, catalog: Catalog) -> Json:
    """The row whole, with the keys that every action has."""
    effects = {key: _field(row, key) for key in catalog.read_only}
    reads = any(effects[key] in values for key, values in catalog.read_only.items())
    stated = any(value is not None for value in effects.values())
    action = row | {
        "action": row[catalog.name],
        "summary": plain(row.get(catalog.summary) or ""),
        "read_only": reads if stated else None,
        "destructive": None,
    }
    for ours, theirs in (("alias", catalog.alias), ("requires", catalog.requires)):
        value = row.get(theirs or "")
        action.pop(ours, None)
        if value and isinstance(value, str):
            action[ours] = plain(value)
    return action


def _field(row: Json, key: str) -> Any:
    """`a.b` goes into a table; `a|b` is the first of the two that the row has."""
    values = (results.dig(row, alternative) for alternative in key.split("|"))
    return next((value for value in values if value not in (None, "")), None)
