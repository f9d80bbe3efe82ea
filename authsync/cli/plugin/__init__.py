"""`authsync plugin`: a file a subcommand. The toolchain is imported only when one runs."""

from __future__ import annotations

import argparse

from authsync.cli.plugin import build, init, install, listing, show, testing, uninstall, validate
from authsync.errors import UsageError
from authsync.paths import Home

_SUBCOMMANDS = {
    "install": (install, "put authsync's plugin, or a vendor's, into each editor"),
    "uninstall": (uninstall, "take back what install put there"),
    "list": (listing, "list the installed and the available plugins"),
    "show": (show, "show what a plugin holds"),
    "init": (init, "start a login plugin for your MCP server"),
    "build": (build, "write a plugin for each editor, a marketplace and a package"),
    "validate": (validate, "find what would keep any plugin from loading"),
    "test": (testing, "try a plugin's skills on your own agent"),
}


def configure(parser: argparse.ArgumentParser) -> None:
    subcommands = parser.add_subparsers(dest="subcommand", metavar="SUBCOMMAND")
    for name, (module, summary) in _SUBCOMMANDS.items():
        description = f"{summary[0].upper()}{summary[1:]}."
        inner = subcommands.add_parser(
            name, help=summary, description=description, allow_abbrev=False
        )
        module.configure(inner)
        inner.add_argument("--json", action="store_true", help="print the result as JSON")


def run(args: argparse.Namespace, home: Home) -> int:
    if args.subcommand is None:
        raise UsageError("`plugin` needs a subcommand.", f"Use {', '.join(_SUBCOMMANDS)}.")
    code: int = _SUBCOMMANDS[args.subcommand][0].run(args, home)
    return code
