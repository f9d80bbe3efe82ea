"""authsync refresh: rotate now, then sync."""

from __future__ import annotations

import argparse

from authsync.cli import options, output, views
from authsync.errors import AuthsyncError, StoreLockedError
from authsync.flows import account as accounts
from authsync.flows import rotate, sync
from authsync.flows.account import Account
from authsync.model.credentials import Credentials
from authsync.model.records import Json
from authsync.paths import Home
from authsync.store import vault


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_optional_name(parser)
    options.add_json(parser)


def run(args: argparse.Namespace, home: Home) -> int:
    reports = [_refresh(home, name) for name in accounts.chosen(home, args.name)]
    outcome = sync.run(home, [each["name"] for each in reports if not each["exit_code"]])
    code = max(views.exit_code(outcome), 0, *(each["exit_code"] for each in reports))
    if args.json:
        output.say_json({"ok": not code, "profiles": reports} | views.outcome_json(outcome))
        return code
    for each in reports:
        if each["exit_code"]:
            output.note(f"authsync: {each['message']}")
        else:
            output.verdict("ok" if each["rotated"] else "skip", each["message"])
    if not reports:
        output.say(views.NO_PROFILES)
    views.show_changes(outcome, "Updated")
    return code


def _rotate(account: Account, held: Credentials) -> Credentials:
    try:
        return rotate.rotate(account, held.digests[0], then=lambda _: None)
    except StoreLockedError:
        if not output.is_interactive():
            raise
    output.note("The OS keyring is locked. If it shows a dialog, answer it.")
    rotate.ask_to_unlock(account, held)
    return rotate.rotate(account, held.digests[0], then=lambda _: None)


def _refresh(home: Home, name: str) -> Json:
    report: Json = {"name": name, "rotated": False, "exit_code": 0}
    try:
        account = accounts.load(home, name)
        held = account.signed_in(hopeful=True)
        if not held.refreshable:
            return report | {"message": f"{name} has no refresh token, so its token stays."}
        held = _rotate(account, held)
    except AuthsyncError as error:
        return report | {"message": str(error), "exit_code": error.exit_code}
    message = f"Rotated the token of {name}. It {views.expiry(held)}."
    if vault.fell_back(home, name, held.vault):
        message += f" {vault.FELL_BACK}"
    return report | {
        "rotated": True,
        "message": message,
        "expires_at": views.moment(held.expires_at),
    }
