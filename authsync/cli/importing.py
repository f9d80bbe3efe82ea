"""authsync import and setup: take over the servers that the editors or a repository have."""

from __future__ import annotations

import argparse
import os
from dataclasses import asdict
from functools import partial

from authsync import hosts
from authsync.accounts.profile import Profile
from authsync.base.secret import Secret
from authsync.base.text import plain
from authsync.cli import offers, options, output, plans, prompts, summary
from authsync.cli.authorize_options import KEY_VARIABLE, SECRET_VARIABLE
from authsync.configs import projects
from authsync.errors import UsageError
from authsync.flows import import_plan, importing, plaintext, setup
from authsync.flows.importing import Imported
from authsync.flows.plaintext import Exposed
from authsync.flows.setup import SetupPlan, Wanted
from authsync.state import repository
from authsync.state.table import Home
from authsync.tokens.credentials import Secrets

_UNDO = "`authsync logout` gives back all that this replaces."


def configure_import(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="only these servers (default: all)")
    add("--dry-run", action="store_true", help="only show the plan")
    add("--yes", action="store_true", help="do not ask")
    add("--no-spread", action="store_true", help="keep each server in the editors that have it")
    add(
        "--host",
        action="append",
        default=[],
        choices=hosts.ids(),
        metavar="HOST",
        help="only this editor's servers",
    )
    options.add_modes(add)
    add("--token-stdin", action="store_true", help="read the key that one entry lacks from stdin")
    add("--no-browser", action="store_true", help="only show the links")
    add("--json", action="store_true", help="print one JSON event a line")


def run_import(args: argparse.Namespace, home: Home) -> int:
    options.with_modes(Profile("https://server.example"), args)  # refuse a bad one at once
    can_ask = args.token_stdin or output.is_interactive()
    make_plan = partial(
        import_plan.make, home, args.names, args.host, spread=not args.no_spread, can_ask=can_ask
    )
    plan = make_plan()
    lacking = [e.name for e in plan.servers if e.draft and e.identity.missing and not e.has_profile]
    if args.token_stdin and len(lacking) != 1:
        fix = f"Name one of {', '.join(lacking)}." if lacking else "Leave it out."
        raise UsageError("--token-stdin is for one server whose entry lacks its key.", fix)
    for problem in plan.inventory.unreadable:
        output.note(f"authsync: {problem.rstrip('.')}. Its servers are left out.")
    if not args.json:
        plans.show_import(plan)
    if args.dry_run:
        results = plans.import_results(plan)
    elif plan.has_work and not (args.yes or output.agrees(_UNDO)):
        return 1
    else:
        change = partial(options.with_modes, args=args)
        results = importing.take_over(home, plan, prompts.Terminal(args), change, make_plan)
    if not (results or args.json):
        where = "The configs that could be read" if plan.inventory.unreadable else "The editors"
        output.say(f"{where} have no server left to take over.")
        output.say("A local server with no secret in its entry is taken only if you name it.")
    ok = not plan.inventory.unreadable
    if args.dry_run and not args.json:  # the plan has said it all
        return int(not ok or (bool(results) and not plan.has_work))
    about = plans.import_json(plan, results)
    left = [] if args.dry_run else plaintext.search(home).exposed
    about |= {} if args.dry_run else {"still_plaintext": list(map(asdict, left))}
    code = summary.show_imported(
        results, "import", as_json=args.json, ok=ok, about=about, home=home
    )
    if not args.json:
        _show_plaintext(left, explained={each.name for each in results})
        offers.service(home)
    return code


def _show_plaintext(left: list[Exposed], explained: set[str]) -> None:
    if left:
        output.say()
    for each in left:
        output.verdict("warn", each.message)
        if each.profile not in explained:
            output.explain(each.fix, indent=2)


def configure_setup(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("dir", nargs="?", default=".", metavar="DIR", help="the repository (default: this one)")
    add("--dry-run", action="store_true", help="only show the plan")
    add("--yes", action="store_true", help="do not ask")
    add("--write", action="store_true", help="also write entries that the team can commit")
    add("--no-browser", action="store_true", help="only show the links")
    add("--json", action="store_true", help="print one JSON event a line")


def run_setup(args: argparse.Namespace, home: Home) -> int:
    plan = setup.make_plan(home, args.dir)
    _show_setup_plan(plan, args)
    if args.dry_run and plan.servers and not args.json:  # the plan has said it all
        return int(all(each.problem for each in plan.servers))
    if args.dry_run:
        return _conclude_setup(plans.setup_results(plan), as_json=args.json)
    if not plan.servers:
        setup.note_nothing_listed(home, plan)
        return _conclude_setup([], as_json=args.json)
    if not (args.yes or output.agrees("The repository chose these URLs. Do you trust them?")):
        return 1

    person, secrets = prompts.Terminal(args), partial(_client_secrets, plan)
    results, shared = setup.set_up(home, plan, person, secrets, write=args.write)
    for path, problems in shared.items():
        output.note(f"{path}: {'; '.join(problems) or 'ready to commit'}.")
    was_shared = not any(shared.values())
    code = _conclude_setup(results, as_json=args.json, was_shared=was_shared, home=home)
    if args.write:
        for path in projects.excluded_by_us(plan.folder):
            fix = "To share it, take it out of .git/info/exclude, and run this command again."
            output.note(f"{path} was left private, as you once agreed. {fix}")
    elif not args.json:
        done = {each.name for each in results if each.result == "imported"}
        offers.git_exclude(home, done, may_ask=not args.yes)
    return code


def _client_secrets(plan: SetupPlan, wanted: Wanted) -> Secrets:
    """Take a client's secret or key from the environment. One must never reach two servers."""
    is_alone = sum(each.is_for_a_client for each in plan.servers) == 1
    suffix = "" if is_alone else f"_{wanted.name.upper().replace('-', '_')}"
    secret, key = (
        Secret(text) if (text := os.environ.pop(each + suffix, "").strip()) else None
        for each in (SECRET_VARIABLE, KEY_VARIABLE)
    )
    if not (secret or key or wanted.has_profile):
        fix = f"Set {SECRET_VARIABLE}{suffix}, or for a private key {KEY_VARIABLE}{suffix}."
        raise UsageError("It signs in as a client, and has no secret.", fix)
    return Secrets(client_secret=secret, client_key=key)


def _show_setup_plan(plan: SetupPlan, args: argparse.Namespace) -> None:
    if plan.has_changed:
        output.note(f"{repository.MANIFEST} has changed since you agreed to it.")
    for name in plan.dropped:
        output.note(f"{name} is no longer listed here. To remove it, run `authsync logout {name}`.")
    if args.json:
        if not (args.yes or args.dry_run):  # a script must see the URLs too
            for each in plan.servers:
                output.note(f"{each.name}  {plain(each.url, 2000)}  {plans.setup_action(each)}")
    elif plan.servers:
        source = repository.MANIFEST if plan.fingerprint else "its MCP files"
        output.say(f"{plan.folder} lists these servers in {source}:\n")
        rows = [
            [each.name, plain(each.url, 2000), plans.setup_action(each)] for each in plan.servers
        ]
        output.table([["NAME", "SERVER", "PLAN"], *rows])
        shared = ", ".join(
            each.name for each in plan.servers if each.server and not each.is_private
        )
        writes = f"The MCP files that git tracks, or would add, will run the bridge for {shared}"
        tracked = writes if args.write and shared else "No tracked file will change"
        output.say(f"\n{tracked}.")


def _conclude_setup(
    results: list[Imported], *, as_json: bool, was_shared: bool = True, home: Home | None = None
) -> int:
    nothing = f"This repository lists no remote server, in {repository.MANIFEST} or an MCP file."
    if not (results or as_json):
        output.say(nothing)
    return summary.show_imported(results, "setup", as_json=as_json, ok=was_shared, home=home)
