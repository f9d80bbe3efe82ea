"""Chooses, then imports: hooks and `token` run constantly, and must not pay for the rest."""

from __future__ import annotations

import sys


def main() -> int:
    arguments = sys.argv[1:]
    wants_help = "--help" in arguments or "-h" in arguments
    if arguments[:1] == ["hook"] and not wants_help:
        from authsync.hooks import entry

        return entry.run(arguments[1:])
    if arguments[:1] == ["token"] and not wants_help:
        from authsync.cli import cached_token

        if cached_token.run(arguments[1:]):
            return 0
    from authsync.cli import main

    return main.run(arguments)


if __name__ == "__main__":
    sys.exit(main())
