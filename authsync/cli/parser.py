"""The argument parser. Only the chosen command's module is imported."""

from __future__ import annotations

import argparse
import importlib
import sys
from collections.abc import Collection
from typing import Any, NoReturn

from authsync import __version__, hosts
from authsync.base.tables import as_table
from authsync.base.text import did_you_mean
from authsync.errors import UsageError
from authsync.state.table import Home

# The commands by task, each with its module in this package and its summary.
_GROUPS = {
    "connect servers": {
        "import": ("importing", "take over the servers that your editors have"),
        "authorize": ("authorize", "sign in to a server and set up every editor"),
        "add": ("authorize", "add a local server, or a remote one, to every editor"),
        "setup": ("importing", "get this repository's servers working"),
    },
    "look and check": {
        "list": ("status", "list the profiles, one row each"),
        "status": ("status", "show who is signed in, and what each editor has"),
        "diagnose": ("diagnose", "prove health with a real tool call; --fix repairs"),
        "capabilities": ("capabilities", "list or search the servers' tools"),
        "call": ("call", "call one tool"),
    },
    "change a server": {
        "sync": ("configure", "bring the editors' configs in line"),
        "rename": ("configure", "give a profile another name"),
        "disable": ("configure", "take a profile out of the editors, still signed in"),
        "enable": ("configure", "put a disabled profile back"),
        "logout": ("logout", "revoke, forget, and restore the editors' configs"),
        "remove": ("logout", "log out, and take the server out of every editor"),
    },
    "this machine": {
        "hosts": ("status", "list the editors that authsync knows"),
        "daemon": ("daemon", "control the background refresher"),
        "demo": ("demo", "see the whole story on an embedded server"),
        "uninstall": ("logout", "log out of all, and remove daemon, plugins and secrets"),
    },
    # --help only names those of the last group.
    "for scripts, editors and vendors": {
        "token": ("tokens", "print a valid access token"),
        "refresh": ("tokens", "rotate the token now, then sync"),
        "project": ("configure", "show or pin the tenant project"),
        "serve": ("relay", "offer the servers on a local HTTP endpoint"),
        "completion": ("parser", "print a shell completion script"),
        "bridge": ("relay", "relay stdio MCP to the server with the current token"),
        "toolbox": ("relay", "offer many servers as four tools, over stdio"),
        "headers": ("tokens", "print the request headers as JSON, for editors"),
        "hook": ("daemon", "answer an editor's hook"),
        "plugin": ("plugin", "install, build, validate and test editor plugins"),
    },
}
COMMANDS = {name: each for group in _GROUPS.values() for name, each in group.items()}
# All that --help shows of a command with many options. --help-all shows the others too.
COMMON_OPTIONS = {
    "authsync authorize": (
        "--name --token-stdin --token-command --no-browser --dry-run --flow --scope --client-id"
        " --json --host --dir --deny-tool --read-only"
    ),
    "authsync add": (
        "--env --secret --secret-command --cwd --token-stdin --dry-run --json --host --dir"
        " --deny-tool --read-only"
    ),
    "authsync sync": (
        "--dry-run --json --host --exclude --dir --everywhere --delivery --allow-tool --deny-tool"
        " --read-only --all-tools"
    ),
}
_GUESSES = {"rm": "remove", "delete": "remove", "ls": "list", "help": "COMMAND --help"}
_KEY_OPTIONS = ("--token", "--key", "--api-key")  # that people try, and we never take
OTHER_NAMES = {"login": "authorize", "doctor": "diagnose", "tools": "capabilities"}
# What hooks and the helper start in the background. It is not listed in --help.
_INTERNAL = {"upkeep": ("daemon", "look after profiles in the background")}

_VERBOSE = "show each request and reply on stderr, masked"
_EXAMPLES = """\
examples:
  authsync authorize https://server.example/mcp
  authsync diagnose --fix
"""
_REFERENCE = """\
other names: login (authorize), doctor (diagnose), tools (capabilities)
exit codes: 0 fine, 1 failed, 2 wrong usage, 3 sign-in needed
"""
_NAMES_IN_A_ROW = 5


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        super().__init__(prog, max_help_position=27)

    def _fill_text(self, text: str, width: int, indent: str) -> str:
        """Wrap each sentence, and leave the indented examples as they are."""
        fill = super(argparse.RawDescriptionHelpFormatter, self)._fill_text
        lines = text.splitlines()
        return "\n".join(e if e.startswith(" ") else fill(e, width, indent) for e in lines)


class _HelpAll(argparse.Action):
    def __call__(self, parser: Any, *_: object) -> None:
        sys.stdout.write(parser.format_help(is_whole=True))
        parser.exit()


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        settings.setdefault("formatter_class", _Formatter)
        settings.setdefault("allow_abbrev", False)
        super().__init__(**settings)
        self.add_argument(
            "--help-all",
            action=_HelpAll,
            nargs=0,
            default=argparse.SUPPRESS,
            help="show every option",
        )

    def format_help(self, *, is_whole: bool = False) -> str:
        """Return the help, with only the common options unless it `is_whole`."""
        if self.prog == "authsync":
            return self._overview(is_whole=is_whole)
        common = set(COMMON_OPTIONS.get(self.prog, "").split())
        options = [each for each in self._actions if each.option_strings]
        if common and not is_whole:
            rare = [each for each in options if common.isdisjoint(each.option_strings)]
            more = f"\nFor every option, see `{self.prog} --help-all`.\n"
        else:  # --help-all is worth naming only where it shows more
            rare, more = [e for e in options if isinstance(e, _HelpAll) and not is_whole], ""
        texts = [each.help for each in rare]
        for each in rare:
            each.help = argparse.SUPPRESS
        shown = super().format_help()
        for each, text in zip(rare, texts, strict=True):
            each.help = text
        return shown + more

    def _overview(self, *, is_whole: bool) -> str:
        parts = [f"usage: authsync COMMAND [options]\n{self.description}\n"]
        for number, (title, commands) in enumerate(_GROUPS.items(), 1):
            rows = [f"{name:14}{summary}" for name, (_, summary) in commands.items()]
            if number == len(_GROUPS) and not is_whole:
                names, starts = list(commands), range(0, len(commands), _NAMES_IN_A_ROW)
                rows = ["".join(f"{e:14}" for e in names[n : n + _NAMES_IN_A_ROW]) for n in starts]
            parts.append(f"{title}:\n" + "".join(f"    {row.rstrip()}\n" for row in rows))
        if not is_whole:
            more = "For more, see `authsync COMMAND --help`, or `authsync --help-all`.\n"
            return "\n".join([*parts, _EXAMPLES, more])
        options = self._get_formatter()
        options.start_section("options")
        options.add_arguments([each for each in self._actions if each.option_strings])
        options.end_section()
        return "\n".join([*parts, options.format_help(), _EXAMPLES, _REFERENCE])

    def error(self, message: str) -> NoReturn:
        raise self._usage_error(f"{message[0].upper()}{message[1:]}.")

    def parse(self, arguments: list[str]) -> argparse.Namespace:
        """Parse a command line. An unknown option gets the nearest known one as a hint."""
        args, extra = self.parse_known_args(arguments)
        if extra:
            option = next((e.partition("=")[0] for e in extra if e.startswith("--")), "")
            guess = did_you_mean(option, self.all_options())
            if option in _KEY_OPTIONS and "--token-stdin" in self.all_options():
                guess = "Pipe a key in with `--token-stdin`, which keeps it out of your history."
            elif args.command == "add" and not guess:
                guess = "A server's command goes after `--`."
            see = f"{guess} See `authsync {args.command or ''} --help`.".replace("  ", " ")
            raise UsageError(f"Unrecognized arguments: {' '.join(extra)}.", see.strip())
        return args

    def _check_value(self, action: argparse.Action, value: str) -> None:
        """Refuse a value that is not among an argument's choices, with the nearest as a hint."""
        if action.choices is None or value in action.choices:
            return
        guess = did_you_mean(value, action.choices)
        if action.choices == hosts.ids():
            see = f"{guess} See `authsync hosts`.".strip()
            raise UsageError(f"{value!r} is not a known editor.", see)
        if action.dest == "command":
            guess = f"Did you mean `{_GUESSES[value]}`?" if value in _GUESSES else guess
            raise self._usage_error(f"There is no command {value!r}.", guess)
        name = "/".join(action.option_strings) or action.metavar or action.dest
        choices = ", ".join(action.choices)
        raise self._usage_error(f"Argument {name}: {value!r} is not one of {choices}.", guess)

    def _usage_error(self, message: str, guess: str = "") -> UsageError:
        return UsageError(message, f"{guess} See `{self.prog} --help`.".strip())

    def all_options(self) -> set[str]:
        """Return this parser's options, and those of its commands."""
        found: set[str] = set()
        for action in self._actions:
            found.update(action.option_strings)
            for command in as_table(action.choices).values():
                found |= command.all_options()
        return found


def build_parser(only: Collection[str] = COMMANDS) -> Parser:
    """The parser, with the options of the commands in `only`."""
    parser = Parser(
        prog="authsync",
        description="Sign in to an MCP server once; every AI editor stays signed in.",
    )
    parser.add_argument("--version", action="version", version=f"authsync {__version__}")
    # table.split_home_options takes these two out before parsing; they stand here for --help.
    parser.add_argument("--home", metavar="DIR", help="keep authsync's files here (AUTHSYNC_HOME)")
    parser.add_argument("--config-home", metavar="DIR", help="keep the profiles here instead")
    parser.add_argument("--verbose", action="store_true", help=_VERBOSE)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", title="commands")
    known = COMMANDS | _INTERNAL
    # The others are needed only to be listed, when no command or an unknown one was given.
    for name in [each for each in known if each in only] or known:
        module_name, summary = known[name]
        listing: dict[str, Any] = {} if name in _INTERNAL else {"help": summary}
        command = commands.add_parser(
            name, **listing, description=summary[0].upper() + summary[1:] + "."
        )
        if name in only:
            module = importlib.import_module(f"authsync.cli.{module_name}")
            getattr(module, f"configure_{name}")(command)
            command.add_argument("--verbose", action="store_true", help=_VERBOSE)
            command.set_defaults(run=getattr(module, f"run_{name}"))
    return parser


def configure_completion(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish", "tcsh"))
    parser.epilog = 'example:\n  eval "$(authsync completion bash)"'


def run_completion(args: argparse.Namespace, _home: Home) -> int:
    import shtab

    sys.stdout.write(shtab.complete(build_parser(), shell=args.shell) + "\n")
    return 0
