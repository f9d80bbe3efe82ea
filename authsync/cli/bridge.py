"""authsync bridge: a stdio MCP server that relays to the remote one."""

from __future__ import annotations

import argparse

from authsync import hosts
from authsync.bridge import process
from authsync.flows import account as accounts
from authsync.model.environment import forget_inherited_network
from authsync.paths import Home


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the profile")
    parser.add_argument(
        "--headers-of",
        metavar="HOST",
        choices=hosts.ids(),
        help="also send the headers of the entry that the bridge replaced in this host's config",
    )


def run(args: argparse.Namespace, home: Home) -> int:
    forget_inherited_network()
    account = accounts.load(home, args.name)
    own_headers = {}
    if args.headers_of:
        from authsync.flows import sync  # most bridges never need it, and it costs memory

        own_headers = sync.carried_headers(account, args.headers_of)
    process.run(account, own_headers)
