"""The options of `add`, and the local server that they describe."""

from __future__ import annotations

import argparse
import os
import re
from dataclasses import replace

from authsync.accounts import drafts, folders, registry, secret_commands
from authsync.accounts.drafts import Draft
from authsync.accounts.profile import Profile
from authsync.base.records import InvalidValueError
from authsync.base.secret import Secret, slot_for
from authsync.base.tables import Json
from authsync.base.text import plain
from authsync.cli import authorize_options, output
from authsync.discovery import local
from authsync.errors import UsageError
from authsync.state.table import Home

_NAME = r"[A-Za-z_][\w.-]*"
_USAGE = """\
%(prog)s NAME [options] -- COMMAND [ARG ...]
       %(prog)s NAME URL [options]"""
_EXAMPLES = """\
examples:
  authsync add notes https://server.example/mcp
  authsync add github --secret GITHUB_TOKEN -- npx -y some-github-server
  authsync add db --secret PW -- db-server 'postgres://me:{secret:PW}@db/shop'
  authsync add github --secret GITHUB_TOKEN      give it a new token"""


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", metavar="NAME", help="what the editors will call it")
    add("target", nargs="?", metavar="URL", help="a remote server, as for `authorize`")
    each: Json = {"action": "append", "default": []}
    add("--env", metavar="K=V", help="set a variable for the command", **each)
    add("--secret", metavar="K", help="a secret variable: its value here, or asked for", **each)
    add("--secret-command", metavar="K=CMD", help="a secret that this command prints", **each)
    add("--cwd", metavar="DIR", help="run it in this folder, not the editor's")
    authorize_options.add_options(parser)
    parser.usage, parser.epilog = _USAGE, _EXAMPLES


def draft(home: Home, name: str, command: list[str], args: argparse.Namespace) -> Draft:
    known = registry.load(home, name) if name in registry.names(home) else None
    if not (command or (known and known.is_local)):
        raise UsageError(
            "No server was given.", f"Run `authsync add {name} -- COMMAND`, or give a URL."
        )
    fetched = _pairs(args.secret_command, "--secret-command")
    if not all(re.fullmatch(_NAME, each, re.ASCII) for each in (*args.secret, *fetched)):
        raise UsageError(  # not quoted back: it may hold the value
            "A secret's name must be a variable's name.",
            "With `--secret K`, the value is that of the variable K, or is asked for.",
        )
    words = _with_whole_program(command) if command else list(known.command if known else ())
    present = {each: Secret(os.environ[each]) for each in args.secret if os.environ.get(each)}
    args.asks_for = [each for each in args.secret if each not in present]
    typed = local.with_slots(words, _pairs(args.env, "--env"), named=present)
    for each, line in fetched.items():
        if reason := secret_commands.problem(line):
            fix = (
                "For a pipe or a variable, write `sh -c '…'`."
                if "shell" in reason
                else "Correct it."
            )
            raise UsageError(f"The command for {each} {reason}.", fix)
    _say_sources(name, known, list(present), [*args.secret, *fetched])
    slots = {each: slot_for(each) for each in (*args.secret, *fetched)}
    folder = _folder(command, args.cwd)

    def change(profile: Profile) -> Profile:
        stored = (*args.secret, *typed.secrets)
        kept = {k: v for k, v in profile.secret_commands.items() if k not in stored}
        # A secret that the profile has already stays in the place that it has.
        new = {k: v for k, v in slots.items() if not (known and k in known.secret_names)}
        return replace(
            profile,
            env=profile.env | new | typed.env,
            cwd=folder or profile.cwd,
            secret_commands=kept | fetched,
        )

    try:
        draft = drafts.local(home, name, typed.command).changed(change)
    except InvalidValueError as error:
        raise UsageError(f"The {error.key} {error.problem}.", "Correct it.") from None
    return draft.with_secrets(typed.secrets)


def _say_sources(name: str, known: Profile | None, present: list[str], given: list[str]) -> None:
    if present:
        output.note(f"Taking {', '.join(present)} from this shell's variables.")
    has = known.secret_names if known else []
    if has and (new := [each for each in given if each not in has]):
        output.note(f"Adding {', '.join(new)} as new. {name} also keeps {', '.join(has)}.")


def _pairs(given: list[str], option: str) -> dict[str, str]:
    if not all(re.match(r"[^=]+=", each) for each in given):
        raise UsageError(f"A {option} has no name or no value.", "Write it as K=V.")
    return dict(each.split("=", 1) for each in given)


def _with_whole_program(command: list[str]) -> list[str]:
    program = command[0]
    return [os.path.abspath(program) if os.path.dirname(program) else program, *command[1:]]


def _folder(command: list[str], given: str | None) -> str | None:
    """Return the folder to run in. A command that names a file of this one needs this one."""
    if given is not None:
        return folders.existing(given)
    values = (each.rpartition("=")[2] for each in command[1:])
    if name := next((e for e in values if os.path.isfile(e) and not os.path.isabs(e)), None):
        output.note(f"It will run in {os.getcwd()}, where {plain(name, 60)} is.")
        return os.getcwd()
    return None
