"""authsync logout, remove and uninstall: revoke, forget, and take back everything that we wrote."""

from __future__ import annotations

import argparse
import os
from dataclasses import replace
from functools import partial

from authsync.accounts import registry
from authsync.base.tables import Json
from authsync.base.text import count, plain
from authsync.cli import options, output, views
from authsync.configs.outcome import FilePlan, Outcome
from authsync.errors import AuthsyncError, UsageError
from authsync.flows import logout
from authsync.flows.logout import LoggedOut, Logouts
from authsync.state.table import Home

_FORCE = "forget it even if it cannot be revoked"


def configure_logout(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="the profile")
    parser.add_argument("--all", action="store_true", help="every profile")
    parser.add_argument("--force", action="store_true", help=_FORCE)
    options.add_json(parser)


def run_logout(args: argparse.Namespace, home: Home) -> int:
    if bool(args.name) == args.all:
        raise UsageError("Name one profile, or give --all.", "See `authsync list`.")
    logouts: Logouts = (
        logout.logout_all(home, force=args.force)
        if args.all
        else {args.name: logout.logout(home, args.name, force=args.force)}
    )
    reports = _reports(logouts, as_json=args.json)
    ok = all(each["ok"] for each in reports)
    if args.json:
        output.say_json({"ok": ok, "profiles": reports} if args.all else reports[0])
    elif not reports:
        output.say("There is no profile to log out of.")
    return int(not ok)


def _reports(logouts: Logouts, *, as_json: bool) -> list[Json]:
    """Show how the logouts went, unless JSON is wanted, and return that JSON."""
    for error in logouts.values():
        if isinstance(error, AuthsyncError):
            output.note(f"authsync: {error}")
    done = {name: each for name, each in logouts.items() if isinstance(each, LoggedOut)}
    if not as_json:
        _show_changes(done, "Restored")
        for is_revoked in (True, False):
            names = [k for k, v in done.items() if _is_finished(v) and v.revoked == is_revoked]
            grants = "its grant" if len(names) == 1 else "their grants"
            revoked = f", and revoked {grants}" if is_revoked else ""
            if names:
                output.verdict("ok", f"Logged out of {', '.join(names)}{revoked}.")
        for name in (k for k, v in done.items() if not _is_finished(v)):
            output.say(f"{name} is signed out. Fix the above, and log out again to finish.")
    return [_json(name, each) for name, each in logouts.items()]


def _show_changes(done: dict[str, LoggedOut], verb: str) -> None:
    """Show each file once, however many profiles had an entry in it, and then what went wrong."""
    outcomes = [each.configs for each in done.values()]
    changed: dict[str, FilePlan] = {}
    for file in (each for outcome in outcomes for each in outcome.files if each.changes):
        earlier = changed[file.path].entries if file.path in changed else []
        changed[file.path] = replace(file, entries=[*earlier, *file.entries], findings=[])
    findings = [each for outcome in outcomes for each in outcome.findings]
    views.show_changes(Outcome(list(changed.values()), findings), verb)
    said: dict[tuple[str, str], list[str]] = {}
    for name, each in done.items():
        for line in (*(("warn", e) for e in each.warnings), *(("fail", e) for e in each.failures)):
            said.setdefault(line, []).append(name)
    for (level, message), names in said.items():
        output.verdict(level, f"{', '.join(names)}: {message}" if len(done) > 1 else message)


def _is_finished(done: LoggedOut) -> bool:
    return not (done.configs.failed or done.failures or done.can_retry)


def _json(name: str, done: LoggedOut | AuthsyncError) -> Json:
    if isinstance(done, AuthsyncError):
        return {"ok": False, "profile": name, "failures": [str(done)]}
    ok = _is_finished(done) and not done.revocation_failed
    report = {"ok": ok, "profile": name, "revoked": done.revoked, "warnings": done.warnings}
    return report | {"failures": done.failures, **views.outcome_json(done.configs)}


def configure_remove(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the profile")
    parser.add_argument("--yes", action="store_true", help="do not ask")
    parser.add_argument("--force", action="store_true", help=_FORCE)
    options.add_json(parser)
    parser.epilog = "Your own entries for it are saved. To have them back instead, use `logout`."


def run_remove(args: argparse.Namespace, home: Home) -> int:
    name = args.name
    logout.require(home, name)
    consequence = f"This logs out of {name}, and takes it out of every editor."
    if not (args.yes or output.agrees(f"{consequence} Your own entries for it are saved.")):
        return 1
    done = logout.remove(home, name, force=args.force)
    report = _json(name, done.logout)
    if args.json:
        left = [{"path": each.file.path, "name": each.name} for each in done.left]
        output.say_json(report | {"saved_in": done.saved_in, "left": left})
        return int(not report["ok"])
    _show_changes({name: done.logout}, "Updated")
    if done.saved_in:
        output.verdict(
            "ok", f"Your own entries, with any key in them, are saved in {done.saved_in}"
        )
    for each in done.left:
        where = f"{each.file.path} still has the entry {plain(each.name, 80)} for that server"
        if each.file.cached:
            output.verdict("warn", f"{where}. Uninstall that plugin in {each.file.host.name}.")
        else:
            output.verdict("warn", f"{where}, which {name} did not use. Remove it by hand.")
    if _is_finished(done.logout):
        revoked = ", and revoked its grant" if done.logout.revoked else ""
        output.verdict("ok", f"Removed {name}{revoked}. Restart the editors that are open.")
    else:
        output.say(f"Fix the above, and run `authsync remove {name}` again to finish.")
    return int(not report["ok"])


def configure_uninstall(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--yes", action="store_true", help="do not ask")
    parser.add_argument(
        "--force", action="store_true", help="go on even if a grant cannot be revoked"
    )
    options.add_json(parser)
    parser.epilog = "The program itself stays: remove it with pipx, uv or pip."


def run_uninstall(args: argparse.Namespace, home: Home) -> int:
    from authsync.plugins import install, receipts  # slow to import

    plugins = receipts.load(home)
    what = f"{count(len(registry.names(home)), 'profile')} and {count(len(plugins), 'plugin')}"
    consequence = f"This removes {what}, and restores the editors' configs."
    if os.path.islink(home.profiles):
        consequence += f" The profiles are deleted from {os.path.realpath(home.profiles)}."
    if not (args.yes or output.agrees(consequence)):
        return 1

    def remove_plugins() -> list[str]:
        tried = (
            install.attempt(e.plugin, e.host, partial(install.uninstall, home, e)) for e in plugins
        )
        return [" ".join((e.message, *e.next_steps)) for e in tried if e.status == "fail"]

    done = logout.uninstall(home, remove_plugins, force=args.force)
    reports = _reports(done.logouts, as_json=args.json)
    if args.json:
        about = {"profiles": reports, "failures": done.failures, "kept": done.kept}
        output.say_json({"ok": done.is_done, **about})
        return int(not done.is_done)
    for failure in done.failures:
        output.verdict("fail", failure)
    for path in done.kept:
        output.verdict(
            "warn", f"{path} stays, since it may hold the only copy of a value of yours."
        )
    if done.is_done:
        what = "No other" if done.kept else "No"
        output.verdict("ok", f"{what} grant, secret, daemon or plugin of authsync's is left.")
    else:
        output.verdict("fail", "Fix the above, and run `authsync uninstall` again to finish.")
    return int(not done.is_done)
