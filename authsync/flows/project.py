"""The tenant project: a pin in the profile, a header, and for some servers a token of its own."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import replace

from authsync import results
from authsync.errors import AuthsyncError, RemoteError, SignInNeededError, UsageError
from authsync.flows import choices, rotate, snapshot, sync
from authsync.flows.account import Account
from authsync.model import claims
from authsync.model.preset import Project
from authsync.model.secret import Secret
from authsync.remote.http import Http
from authsync.remote.oauth.wire import usable_token
from authsync.text import plain

_SWITCH_DEADLINE = 8


def rules_of(account: Account) -> Project:
    if account.preset.project is None:
        raise UsageError(
            f"The server of {account.name} has no projects.",
            "They need a [project] table in its preset.",
        )
    return account.preset.project


def pin(account: Account, project: str | None) -> sync.Outcome:
    """Pin a project, or none. If the server refuses the switch, nothing changes."""
    rules = rules_of(account)
    if project is not None and not account.is_project(project):
        why = "is never sent" if project in rules.never else f"does not match {rules.pattern}"
        raise UsageError(
            f"The project id {plain(project, 60)} {why}.", "Give a tenant project's id."
        )
    account = replace(account, profile=replace(account.profile, project=project))
    if project is not None:
        _switch_token(account, rules, project)
    choices.remember(account.home, account.name, account.profile)
    outcome = sync.run(account.home, [account.name])
    with suppress(AuthsyncError):  # it is marked stale then
        snapshot.take(account, afresh=True)
    return outcome


def match_token(account: Account) -> list[str]:
    """After a sign-in, move the new token to the pinned project. Returns what went wrong."""
    rules = account.preset.project
    if rules and rules.claim and account.project:
        claimed = claims.decode(account.credentials().access_token).get(rules.claim)
        try:
            if claimed is not None:
                _switch_token(account, rules, account.project)
        except AuthsyncError as error:
            return [f"The token is not for project {account.project}. {error.message}"]
    return []


def _switch_token(account: Account, rules: Project, project: str) -> None:
    if rules.switch_url is None:
        return
    url = account.own_url(rules.switch_url)
    rotate.current(account, hopeful=True)
    with account.lock(), Http(account.network) as http:
        held = account.credentials()
        if str(claims.decode(held.access_token).get(rules.claim or "")) == project:
            return
        headers = account.headers(held.access_token) | {"Content-Type": "application/json"}
        body = json.dumps({rules.switch_field: int(project) if project.isdigit() else project})
        reply = http.request("POST", url, headers, body.encode(), deadline=_SWITCH_DEADLINE)
        if reply.is_outage:
            raise reply.no_verdict()
        if reply.status == 401:
            raise SignInNeededError(account.name, "the server rejects the token")
        offered = (results.dig(reply.json(), key) for key in rules.switch_token_keys)
        token = next(filter(None, map(usable_token, offered)), None)
        if reply.status >= 300 or token is None or not _is_for(project, token, rules):
            raise RemoteError(
                f"The server gave no token for project {project} (HTTP {reply.status}).",
                "Check the id, and that this account belongs to that project.",
            )
        if token != held.access_token:
            account.save(replace(held, access_token=token, past_tokens=held.digests))


def _is_for(project: str, token: Secret, rules: Project) -> bool:
    """It is about to replace a token that works, so it must be the kind that was asked for."""
    claimed = claims.decode(token)
    return str(claimed.get(rules.claim or "", project)) == project and all(
        claimed.get(key) == value for key, value in rules.switch_claims.items()
    )
