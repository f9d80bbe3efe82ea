"""authsync completion: print a shell completion script."""

from __future__ import annotations

import argparse
import sys

from authsync.cli.parser import build_parser
from authsync.paths import Home


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish", "tcsh"))
    parser.epilog = 'example:\n  eval "$(authsync completion bash)"'


def run(args: argparse.Namespace, _home: Home) -> int:
    import shtab

    sys.stdout.write(shtab.complete(build_parser(), shell=args.shell) + "\n")
    return 0
