"""Writing the status file: all that hooks may know, and nothing secret."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from authsync import status
from authsync.errors import AuthsyncError, SignInNeededError
from authsync.flows import account as accounts
from authsync.flows.account import Account
from authsync.model import claims, records, urls
from authsync.model.credentials import Credentials
from authsync.model.records import Json
from authsync.paths import Home
from authsync.store import files, locks, profiles, snapshots
from authsync.text import plain


def publish(home: Home, names: Iterable[str], delivered: Mapping[str, Json] | None = None) -> None:
    """Describe these profiles anew. `delivered` is what a sync found out about each."""

    def change(known: Json) -> None:
        existing = set(profiles.names(home))
        described = {k: v for k, v in known["profiles"].items() if k in existing}
        for name in existing.intersection(names):
            before = described.get(name)
            earlier = before.get("delivered", {}) if isinstance(before, dict) else {}
            found = (delivered or {}).get(name, earlier)
            described[name] = _describe_or_explain(home, name) | {"delivered": found}
        known["profiles"] = dict(sorted(described.items()))

    with suppress(AuthsyncError):  # it is only a summary; the work that it sums up stands
        _update(home, change)


def note_sign_in(home: Home, name: str, attempt: Json | None) -> None:
    """Record a sign-in that waits for a person or has failed; None when it has succeeded."""

    def change(known: Json) -> None:
        known["sign_ins"].pop(name, None)
        if attempt is not None:
            known["sign_ins"][name] = {**attempt, "at": time.time()}

    _update(home, change)


def _update(home: Home, change: Callable[[Json], None]) -> None:
    with locks.held(home, "status", timeout=10):
        known = status.read(home)
        before = {table: dict(known[table]) for table in ("profiles", "sign_ins")}
        change(known)
        if known != before or not any(before.values()):
            files.write_state(home.status, known)


def _describe_or_explain(home: Home, name: str) -> Json:
    try:
        return describe(accounts.load(home, name))
    except AuthsyncError as error:
        return {"problem": plain(error.message), "fix": "authsync diagnose"}


def describe(account: Account) -> Json:
    preset = account.preset
    described: Json = {
        "url": urls.canonical(account.url),
        "project": account.project,
        "daemon": account.profile.daemon,
        "hooks": records.dump(account.hooks),
        "auth_errors": list(preset.auth_errors),
        "has_catalog": preset.catalog is not None,
        "steps": preset.steps and records.dump(vars(preset.steps)),
        "switch": preset.project
        and {"action": preset.project.switch_action, "params": list(preset.project.switch_params)},
    }
    if summary := snapshots.summary(account.home, account.name):
        described["snapshot"] = vars(summary)
    try:
        return described | _standing(account, account.credentials())
    except SignInNeededError as error:
        return described | {"sign_in_needed": error.reason, "oauth": True}


def _standing(account: Account, credentials: Credentials) -> Json:
    token_claims = claims.decode(credentials.access_token)
    granted = token_claims.get(account.preset.capabilities_claim or "")
    trouble = credentials.trouble
    standing = {
        "who": credentials.who,
        "scopes": list(credentials.scopes),
        "capabilities": [plain(e, 80) for e in granted] if isinstance(granted, list) else None,
        "obtained_at": credentials.obtained_at,
        "expires_at": credentials.expires_at,
        "refreshable": credentials.refreshable,
        "oauth": credentials.grant is not None,
        "sign_in_needed": credentials.sign_in_reason(time.time()),
    }
    if trouble:
        fix = "authorize" if trouble.kind == "scope" else "diagnose --fix"
        standing |= {"problem": trouble.sentence, "fix": f"authsync {fix} {account.name}"}
    return standing
