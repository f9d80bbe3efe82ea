"""Runs one command, and turns whatever goes wrong into one line and an exit code."""

from __future__ import annotations

import gc
import os
import sys

from authsync.base import trace
from authsync.base.secret import remember_secret
from authsync.base.text import plain
from authsync.cli import output
from authsync.cli.parser import OTHER_NAMES, build_parser
from authsync.errors import AuthsyncError, UsageError
from authsync.state.table import split_home_options
from authsync.system import terminals


def run(arguments: list[str]) -> int:
    terminals.prepare_streams()
    after_dashes: list[str] = []
    if "--" in arguments and "add" in arguments[: (at := arguments.index("--"))]:
        arguments, after_dashes = arguments[:at], arguments[at + 1 :]  # none of that is ours
    try:
        return _dispatch(arguments, after_dashes)
    except KeyboardInterrupt:
        if output.is_interactive():
            output.note("")  # the cursor is behind a question, or the ^C
        return _fail(arguments, AuthsyncError("Interrupted."))
    except BrokenPipeError:
        # The reader has gone, as with `| head`; keep Python from complaining as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except AuthsyncError as error:
        return _fail(arguments, error)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}." if error.filename else f"{error}."
        return _fail(arguments, AuthsyncError(cause, "Check the path, its owner and the disk."))
    except Exception as error:  # noqa: BLE001 - a raw traceback could quote a token
        return _fail(arguments, _crash(error))


def _dispatch(arguments: list[str], after_dashes: list[str]) -> int:
    home, rest = split_home_options(arguments)
    if "--verbose" in rest:  # like --home, it may stand anywhere
        rest = [word for word in rest if word != "--verbose"]
        trace.switch_on()
    rest[:1] = [OTHER_NAMES.get(word, word) for word in rest[:1]]
    parser = build_parser(only=rest[:1])
    gc.freeze()
    gc.enable()
    if rest[:1] != ["add"] and after_dashes:  # a profile is named add
        rest += ["--", *after_dashes]
    args = parser.parse(rest)
    args.after_dashes = after_dashes
    if args.command is None:
        parser.print_help()
        return 2
    from authsync.state import migrations  # not for --help

    if (stranded := migrations.stranded(home)) and getattr(args, "dry_run", False):
        raise UsageError(
            "The editors still run an older authsync, and a dry run cannot move them to this one.",
            "Run `authsync sync` first.",
        )
    migrations.run(home)
    if stranded:
        from authsync.flows import upkeep

        upkeep.move_to_this_install(home, stranded)
        output.note("The editors ran an older authsync, and now run this one. Restart them.")
    code: int = args.run(args, home)
    return code


def _crash(error: Exception) -> AuthsyncError:
    import traceback

    if os.environ.get("AUTHSYNC_DEBUG"):
        output.note("".join(traceback.format_exception(error)))
    place = traceback.extract_tb(error.__traceback__)[-1]
    return AuthsyncError(
        f"Unexpected {type(error).__name__} at {os.path.basename(place.filename)}:{place.lineno}:"
        f" {plain(error)}.",
        "This is a bug in authsync; please report it with the output of AUTHSYNC_DEBUG=1.",
    )


def _fail(arguments: list[str], error: AuthsyncError) -> int:
    if isinstance(error, UsageError):  # it may quote a key that was typed in the wrong place
        from authsync.discovery import plaintext

        for each in plaintext.secrets_in({"args": arguments}):
            remember_secret(each)
    output.fail(error, as_json="--json" in arguments)
    return error.exit_code
