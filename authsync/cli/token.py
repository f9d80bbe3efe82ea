"""authsync token: print a valid access token."""

from __future__ import annotations

import argparse
import sys

from authsync.cli import output
from authsync.flows import account as accounts
from authsync.flows import rotate
from authsync.paths import Home
from authsync.store import vault


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the profile")
    parser.epilog = (
        "The token is rotated first if it is due. Keep it out of other commands' arguments."
    )


def run(args: argparse.Namespace, home: Home) -> int:
    held = rotate.current(accounts.load(home, args.name))
    if vault.fell_back(home, args.name, held.vault):
        output.note(f"authsync: {vault.FELL_BACK}")
    sys.stdout.write(held.access_token.reveal() + "\n")
    return 0
