"""The commands that change a profile: sync, rename, disable, enable and project."""

from __future__ import annotations

import argparse
import json
from dataclasses import fields, replace

from authsync import hosts
from authsync.accounts import account as accounts
from authsync.accounts import registry
from authsync.accounts.account import Account
from authsync.accounts.profile import OTHER_HOSTS, Profile
from authsync.accounts.registry import Change
from authsync.base.text import count, plain
from authsync.capabilities.cost import Cost
from authsync.capabilities.dispatchers import project
from authsync.cli import diffs, offers, options, output, views
from authsync.configs.outcome import Options, Outcome
from authsync.errors import UsageError
from authsync.flows import configure, relocate, report
from authsync.flows.configure import (
    disable,
    enable,
    rename,
)
from authsync.flows.report import EditorTotal
from authsync.hosts import definitions
from authsync.state.table import Home
from authsync.system import shells


def configure_sync(parser: argparse.ArgumentParser) -> None:
    options.add_optional_name(parser)
    parser.add_argument("--dry-run", action="store_true", help="print a diff, with tokens masked")
    parser.add_argument(
        "--record-env",
        action="store_true",
        help="record this shell's proxy, CA, keyring, config paths and install anew",
    )
    parser.add_argument(
        "--take-over", action="store_true", help="use this copy of a home, not its original"
    )
    parser.add_argument(
        "--notify", action=argparse.BooleanOptionalAction, help="whether to notify the desktop"
    )
    options.add_json(parser)
    options.add_delivery(parser, "add this editor")
    options.add_policy(parser)
    parser.epilog = (
        "examples:\n  authsync sync --dry-run\n  authsync sync work --delivery cursor=bridge"
    )


def run_sync(args: argparse.Namespace, home: Home) -> int:
    names = registry.chosen(home, args.name)
    if len(names) > 1 and (args.dir or args.allow_tool or args.all_tools):
        raise UsageError("That option is for one profile.", "Name it: `authsync sync NAME ...`.")
    patterns = (*args.allow_tool, *args.deny_tool)
    if args.host and (bare := next((each for each in patterns if "=" not in each), None)):
        own = shells.argument(f"{args.host[0]}={plain(bare)}")
        output.note(f"authsync: --host only adds an editor. A limit for it alone is written {own}.")
    if (args.take_over or args.record_env) and not args.dry_run:
        relocate.follow(home, take_over=args.take_over)

    def change(profile: Profile) -> Profile:
        profile = options.with_policy(options.with_delivery(profile, args), args)
        profile = replace(profile, include=options.union(profile.include, args.host))
        return profile if args.notify is None else replace(profile, notify=args.notify)

    before = report.readable(home, names)
    counted = {each.name: report.costs_in(each, _limited(each, change)) for each in before}
    wishes = Options(restore=True, replace_on=hosts.ids() if args.replace else ())
    if args.dry_run:
        outcome = configure.preview_change(home, names, change, wishes)
    else:
        outcome, warnings = configure.change_and_sync(
            home, names, change, wishes, record_env=args.record_env
        )
        for warning in dict.fromkeys(warnings):
            output.note(f"authsync: {warning}")
    totals = [] if args.dry_run else report.editor_totals(home, names)

    def as_saved(name: str) -> Change:
        return lambda it: outcome.with_carried(name, change(it))

    news = [line for e in before for line in _tool_news(e, as_saved(e.name), counted[e.name])]
    news += _setting_news(before, change)
    if args.json:
        about = {"ok": not outcome.failed, "dry_run": args.dry_run, "changes": news}
        more = {"diff": diffs.of(outcome)} if args.dry_run else views.totals_json(totals)
        output.say_json(about | views.outcome_json(outcome) | more)
    elif not names:
        output.say(views.NO_PROFILES)
    elif args.dry_run:
        diffs.show("\n".join(filter(None, [*news, diffs.of(outcome)])) or "Nothing to change.")
        views.show_findings(outcome.findings)
    else:
        _show_sync(outcome, news, totals)
        offers.git_exclude(home, [each.name for each in before if args.dir])
    return views.exit_code(outcome)


def _show_sync(outcome: Outcome, news: list[str], totals: list[EditorTotal]) -> None:
    for line in news:
        output.verdict("ok", line)
    if views.show_changes(outcome, "Updated") or news:
        views.show_totals(totals)
    elif not outcome.failed:
        output.say("Nothing to change.")
    for warning in views.warnings_of(totals):
        output.verdict("warn", warning)


def _setting_news(before: list[Account], change: Change) -> list[str]:
    """Say which settings change, in one line for the profiles that change alike."""
    alike: dict[str, list[str]] = {}
    for account in before:
        old, new = vars(account.profile), change(account.profile)
        for key in (each.name for each in fields(new) if not each.name.endswith("tools")):
            if (value := getattr(new, key)) != old[key]:
                shown = json.dumps(list(value) if key == "headers" else value, ensure_ascii=False)
                alike.setdefault(f"`{key}` is now {plain(shown)}", []).append(account.name)
    return [f"{views.some(names, 'profile')}: {said}." for said, names in alike.items()]


def _tool_news(account: Account, change: Change, counted: dict[str, Cost]) -> list[str]:
    """Say in which editors a profile's limits change, with its tools before and after."""
    name, new = account.name, change(account.profile)
    lines, changed = [], replace(account, profile=new)
    if registry.begins_pinning(account.home, name, new):  # a dry run, which has approved nothing
        new = replace(new, tools=replace(new.tools, pin=False))
    now = report.costs_in(replace(account, profile=new), counted)
    alike: dict[str, list[str]] = {}
    for host in _limited(account, change):
        if (policy := changed.in_host(host).policy) != account.in_host(host).policy:
            said = f"({views.policy(policy) or 'no limits'})"
            if host in counted and host in now:
                before, after = counted[host].offered, now[host].offered
                said = f"{count(before, 'tool')} before, {after} now {said}"
            alike.setdefault(said, []).append(host)
    for said, ids in alike.items():
        is_all = len(ids) == len(_limited(account, change))
        editors = (definitions.get(e).name if e != OTHER_HOSTS else "other editors" for e in ids)
        lines.append(f"{name}, in {'every editor' if is_all else ', '.join(editors)}: {said}.")
    if lines and account.profile.is_local:
        lines.append(f"An editor that is running {name} now gets these limits when it restarts.")
    return lines


def _limited(account: Account, change: Change) -> list[str]:
    """Return the hosts with limits of their own, before or after a change, and one for the rest."""
    own = {*account.profile.host_tools, *change(account.profile).host_tools} - {OTHER_HOSTS}
    return [*sorted(own), OTHER_HOSTS]


def configure_rename(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="the profile")
    parser.add_argument("new", metavar="NEW", help="its new name")
    options.add_json(parser)


def run_rename(args: argparse.Namespace, home: Home) -> int:
    outcome = rename(home, args.old, args.new)
    name = args.new if args.new in registry.names(home) else args.old
    said = f"{args.old} is now {args.new}. Restart the editors that are open."
    code = views.conclude(outcome, name, said, as_json=args.json)
    if code and not args.json:
        output.say(f"{args.old} is now {name}." if name == args.new else "Nothing was renamed.")
    return code


def configure_disable(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the profile")
    options.add_json(parser)


def run_disable(args: argparse.Namespace, home: Home) -> int:
    said = f"{args.name} is out of the editors until `authsync enable {args.name}`."
    outcome = disable(home, args.name)
    if any(entry.after and entry.placement for _, entry in outcome.entries(args.name)):
        said += " An entry that was yours stays, and offers no tools."
    return views.conclude(outcome, args.name, said, as_json=args.json)


def configure_enable(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the profile")
    options.add_json(parser)


def run_enable(args: argparse.Namespace, home: Home) -> int:
    said = f"{args.name} is back in the editors."
    return views.conclude(enable(home, args.name), args.name, said, as_json=args.json)


def configure_project(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the profile")
    parser.add_argument("id", nargs="?", metavar="ID", help="the project to pin")
    parser.add_argument("--clear", action="store_true", help="pin no project")
    options.add_json(parser)


def run_project(args: argparse.Namespace, home: Home) -> int:
    if args.clear and args.id is not None:
        raise UsageError("--clear takes no ID.", "Give one or the other.")
    account = accounts.load(home, args.name)
    project.rules_of(account)
    pinned, outcome = account.project, Outcome()
    if args.clear or args.id is not None:
        pinned, outcome = args.id, configure.pin_project(account, args.id)
    if args.json:
        output.say_json({"profile": args.name, "project": pinned} | views.outcome_json(outcome))
    else:
        output.say(f"{args.name} is pinned to {f'project {pinned}' if pinned else 'no project'}.")
        views.show_changes(outcome, "Updated")
    return views.exit_code(outcome)
