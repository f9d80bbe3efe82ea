"""authsync authorize and add: sign in, sync, take the snapshot, probe, start the daemon."""

from __future__ import annotations

import argparse
import os
import re
import sys
from dataclasses import replace
from functools import partial

from authsync import hosts
from authsync.accounts import account as accounts
from authsync.accounts import drafts, registry
from authsync.accounts.account import Account
from authsync.accounts.drafts import Draft
from authsync.accounts.environment import forget_inherited_network
from authsync.base import urls
from authsync.base.secret import Secret
from authsync.base.text import plain
from authsync.cli import add_options, authorize_options, offers, output, prompts, summary
from authsync.configs.outcome import Options
from authsync.discovery.reading import KEY
from authsync.errors import AuthsyncError, SignInNeededError, UsageError
from authsync.flows import attempts, carry, connect, import_plan, importing, report
from authsync.flows.import_plan import Plan, Planned
from authsync.state import health, status
from authsync.state.table import Home, check_name, is_name
from authsync.tokens import stored
from authsync.tokens.credentials import Secrets

_CLIENT_VARIABLES = (authorize_options.SECRET_VARIABLE, authorize_options.KEY_VARIABLE)

configure_authorize = authorize_options.configure
configure_add = add_options.configure


def run_authorize(args: argparse.Namespace, home: Home) -> int:
    if args.detach and (args.token_stdin or args.client_secret_prompt or args.secret_header):
        raise UsageError("--detach cannot read a secret from this terminal.", "Leave it out.")
    if args.target or args.preset or args.name:
        return _authorize(args.target, args, home)
    reports, _ = report.of_all(home, registry.names(home))
    signed_out = [each.name for each in reports if each.health.reason]
    is_new_here = not set(signed_out).issubset(stored.names(home))  # as from a dotfiles repository
    if (len(signed_out) > 1 or is_new_here) and not (args.token_stdin or args.detach):
        unreadable = [e.name for e in reports if not (e.account or e.health.reason)]
        return _authorize_each([*signed_out, *unreadable], args, home)
    plan = import_plan.make(home, can_ask=output.is_interactive())
    servers = [each for each in plan.servers if not each.problem]
    if not (signed_out or servers):
        said = "No server was named" + (", and no profile needs a sign-in." if reports else ".")
        raise UsageError(said, "Run `authsync authorize https://server.example/mcp`.")
    names, servers = _choose(signed_out, servers)
    is_for_one = args.token_stdin or args.token_command or args.secret_header or args.scope
    if servers and (args.dry_run or args.detach or is_for_one):
        raise UsageError(
            "That option is for one server, by its URL.", "See `authsync import --help`."
        )
    imported = _import(home, Plan(servers, plan.inventory), args) if servers else 0
    if len(names) == 1 and not servers:
        return _authorize(names[0], args, home)
    return max(imported, _authorize_each(names, args, home))


def run_add(args: argparse.Namespace, home: Home) -> int:
    if "://" in args.name:
        raise UsageError("`add` takes a name first.", "Run `authsync add NAME URL`.")
    name, command = check_name(args.name), args.after_dashes
    if (
        args.target
        and "://" not in args.target
        and not re.search(r"^\w[\w.-]*(\.\w+|:\d+)/", args.target)
    ):
        fix = f"For a command, run `authsync add {name} -- COMMAND`."
        raise UsageError(f"{plain(args.target, 60)} is not a URL.", fix)
    if not args.target:
        return _connect(add_options.draft(home, name, command, args), args)
    if command or args.env or args.secret or args.secret_command or args.cwd:
        raise UsageError(
            "A remote server takes no command, variable or folder.",
            "For its key, use `--token-stdin` or `--token-command`.",
        )
    return run_authorize(args, home)


def _choose(names: list[str], servers: list[Planned]) -> tuple[list[str], list[Planned]]:
    """Ask which profiles to sign in again, or which of the editors' servers to take over."""
    choices: list[tuple[str, list[str], list[Planned]]] = [(name, [name], []) for name in names]
    choices += [(each.name, [], [each]) for each in servers]
    for number, (name, _, found) in enumerate(choices, 1):
        about = f"{found[0].target} (in {found[0].hosts[0].name})" if found else "(needs sign-in)"
        output.note(f"  {number}. {name} {about}")
    if not output.is_interactive():
        raise UsageError(
            "No server was named.", "Name a profile or a URL, or run `authsync import`."
        )
    answer = output.ask("Which one? Give its number or name, a URL, or `all`:")
    for number, (name, again, found) in enumerate(choices, 1):
        if answer in (str(number), name):
            return again, found
    return (names, servers) if answer == "all" else ([answer], [])


def _import(home: Home, plan: Plan, args: argparse.Namespace) -> int:
    results = importing.take_over(
        home, plan, prompts.Terminal(args), partial(authorize_options.apply, args=args)
    )
    return summary.show_imported(results, "import", as_json=args.json, home=home)


def _authorize_each(names: list[str], args: argparse.Namespace, home: Home) -> int:
    if len(names) > 1 and any(map(os.environ.get, _CLIENT_VARIABLES)):
        raise UsageError(
            f"The client's secret in the environment could be for any of {', '.join(names)}.",
            "Name its profile, as in `authsync authorize NAME`.",
        )
    codes, failed = [0], dict[str, AuthsyncError]()
    args.is_brief = len(names) > 1 and not args.json
    for number, name in enumerate(names, 1):
        if args.is_brief:
            output.note(f"[{number}/{len(names)}] {name}")
        try:
            codes.append(_authorize(name, args, home))
        except AuthsyncError as error:  # one must not keep the others signed out
            failed[name], lacks_key = error, isinstance(error, prompts.CannotAskError)
            codes.append(SignInNeededError.exit_code if lacks_key else error.exit_code)
            if not args.is_brief:
                output.fail(error, as_json=args.json)
    if args.is_brief and not args.dry_run:
        ready = codes[1:].count(0)
        step = " Restart the editors that are open." if ready else ""
        output.say(f"\n{ready} of {len(names)} servers are ready.{step}")
    if args.is_brief:
        for name, failure in failed.items():
            said = f"{name}: {failure.message.replace(f'{name} takes ', 'It takes ')}"
            output.fail(AuthsyncError(said, failure.fix), as_json=False)
    return max(codes)


def _authorize(target: str | None, args: argparse.Namespace, home: Home) -> int:
    draft = _draft(target, args, home)
    carried = Secrets()
    if draft.account.name not in registry.names(home):
        draft, carried = carry.for_new_profile(draft)
    return _connect(draft, args, carried, target)


def _connect(
    draft: Draft,
    args: argparse.Namespace,
    carried: Secrets | None = None,
    target: str | None = None,
) -> int:
    """Apply the options to a draft, connect to its server, and show how that went."""
    home, name = draft.account.home, draft.account.name
    if name in registry.names(home) and name not in stored.names(home):
        draft = carry.from_elsewhere(draft, args.host)
    if _lacks_described_key(draft.account, args) and output.is_interactive():
        args = argparse.Namespace(**vars(args) | {"token_stdin": True})
    draft = draft.changed(lambda it: authorize_options.apply(it, args))
    draft = draft.with_secrets(accounts.split_secrets(draft.account.profile)[1])
    draft = draft.changed(lambda it: accounts.split_secrets(it)[0])
    account = draft.account
    registry.refuse_unsavable(account.profile)
    if args.unattended:  # an editor's environment says nothing about the person's own
        recorded, absent = accounts.environment(home, name), account.environment.absent_hosts
        account = replace(account, environment=replace(recorded, absent_hosts=absent))
        draft = replace(draft, account=account)
        forget_inherited_network()
    if args.dry_run:
        preview = connect.preview(account, has_key=args.token_stdin, no_auth=args.no_auth)
        summary.show_preview(preview, as_json=args.json)
        return 0
    is_as_typed = account.profile.is_local or urls.same(target, account.endpoint)
    if not (args.json or is_as_typed or account.name in registry.names(home)):
        output.note(f"Signing in to {account.name} at {urls.shown(account.url)}")
    if args.detach and not args.background:
        return _detach(home, account.name, args, [] if args.target or not target else [target])
    # A profile's name stands for the way that it has signed in so far, on any machine.
    by_name = target == account.name and target in registry.names(home) and not _wants_oauth(args)
    is_new_here = by_name and account.name not in stored.names(home)
    is_open = is_new_here and account.profile.no_auth
    if is_new_here and _lacks_client_secret(account, args) and output.is_interactive():
        args = argparse.Namespace(**vars(args) | {"client_secret_prompt": True})
    request = connect.Request(
        draft,
        key=Secret("") if args.no_auth or is_open else None,
        read_secrets=lambda: authorize_options.secrets(args, account.oauth, carried or Secrets()),
        asks_for=(
            *_to_ask_for(account, args, by_name=by_name),
            *map(str.lower, args.secret_header),
            *args.asks_for,
        ),
        offers_key=account.profile.no_auth if by_name else not _wants_oauth(args),
        in_background=args.background or args.unattended,
        is_unattended=args.unattended,
    )
    person = prompts.Terminal(args, open_browser=not args.unattended)
    wishes = Options(restore=not args.unattended, replace_on=hosts.ids() if args.replace else ())
    result = connect.connect(home, [request], person, wishes)
    if error := result.failed.get(account.name):
        raise error
    done = result.connected[account.name]
    done.signed_in.notes += importing.same_user_notes(done.signed_in)
    if args.is_brief:
        summary.show_briefly(done.signed_in, result.configs, done.verdict)
    else:
        shown = (done.signed_in, result.configs, done.verdict)
        summary.show(*shown, daemon=result.has_daemon, as_json=args.json)
    if not (args.json or request.in_background):
        offers.git_exclude(home, [account.name] if args.dir else [])
        offers.service(home)
    return int(result.configs.failed or done.verdict.outcome == "failed")


def _draft(target: str | None, args: argparse.Namespace, home: Home) -> Draft:
    try:
        return drafts.draft(home, target, args.name, args.preset, allow_http=args.allow_http)
    except UsageError as error:
        if target and is_name(target) and target not in registry.names(home) and not args.preset:
            error.fix += " `authsync list --presets` shows the servers that are known by name."
        raise


def _wants_oauth(args: argparse.Namespace) -> bool:
    return bool(args.flow or args.client_id or args.scope or args.scope_preset)


def _lacks_described_key(account: Account, args: argparse.Namespace) -> bool:
    """Whether the options say how a key is sent, and nothing says where it comes from."""
    others = (args.token_command, account.profile.token_command, args.no_auth, args.detach)
    return bool(args.token_header or args.token_query) and not any(others)


def _lacks_client_secret(account: Account, args: argparse.Namespace) -> bool:
    given = (args.client_secret_file, args.client_key_file, *map(os.environ.get, _CLIENT_VARIABLES))
    return account.oauth.flow == "client-credentials" and not any(given)


def _to_ask_for(account: Account, args: argparse.Namespace, *, by_name: bool) -> list[str]:
    """Return the secrets that the person is to give now. KEY stands for the key."""
    profile = account.profile
    is_described = args.token_header or args.token_query or args.secret_header
    if not by_name or args.no_auth or (args.token_stdin and is_described):
        return [KEY] if args.token_stdin else []
    earlier = stored.find(account.home, account.name)
    takes_key = health.takes_a_key(earlier.facts) if earlier else profile.needs_key
    if takes_key and not profile.token_command:
        return [KEY]
    # With no key and no sign-in, its other secrets are what the server judges.
    own = [e for e in profile.secret_names if profile.no_auth and e not in profile.secret_commands]
    if args.token_stdin:
        return account.missing_secrets or own or [KEY]
    return own if earlier and earlier.facts["sign_in_needed"] else []


def _detach(home: Home, name: str, args: argparse.Namespace, chosen: list[str]) -> int:
    waiting = attempts.sign_in_detached(home, name, [*sys.argv[1:], *chosen])
    if waiting is None:
        if args.json:
            output.say_json({"event": "authorized", "ok": True, "profile": name}, one_line=True)
        else:
            output.say(f"{name} is signed in already: `authsync status {name}`.")
        return 0
    for note in waiting.get("notes", ()):
        output.note(note)
    prompts.show_attempt(name, waiting, as_json=args.json)
    if not args.json:
        output.say(f"To sign in, {status.approval_step(waiting)}")
        output.say(f"authsync finishes in the background; `authsync status {name}` shows when.")
    return 0
