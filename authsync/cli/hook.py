"""authsync hook: only its help and completion. `__main__` runs the hook without argparse."""

from __future__ import annotations

import argparse

from authsync import hosts
from authsync.hooks import entry
from authsync.hooks.context import EVENTS
from authsync.paths import Home


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("event", metavar="EVENT", choices=EVENTS, help=", ".join(EVENTS))
    parser.add_argument(
        "--host", required=True, metavar="HOST", choices=hosts.ids(), help="who is asking"
    )
    parser.add_argument("--plugin", metavar="NAME", help="the plugin that the hook belongs to")
    parser.add_argument("--url", help="speak only of this server, and sign in to it if need be")
    parser.add_argument("--preset", metavar="NAME|FILE", help="the preset for that sign-in")
    parser.add_argument("--off", metavar="FEATURES", help="features to switch off, with commas")
    parser.epilog = (
        "Reads the host's JSON on stdin, and always exits 0. AUTHSYNC_HOOKS=off silences it."
    )


def run(args: argparse.Namespace, home: Home) -> int:
    """Reached only when `--home` stands before the command."""
    given = {name: getattr(args, name) for name in ("host", "plugin", "url", "preset", "off")}
    options = [f"--{name}={value}" for name, value in given.items() if value]
    return entry.run([args.event, *options, *home.arguments()])
