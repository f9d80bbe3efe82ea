"""Results go to stdout; progress and errors to stderr. All of it is masked and made printable."""

from __future__ import annotations

import json
import os
import re
import sys
import textwrap
from typing import IO, AnyStr, TextIO

from authsync.base.secret import mask, mask_known
from authsync.base.text import printable
from authsync.errors import AuthsyncError, UsageError
from authsync.system import terminals

_MARKS = {"ok": ("✓", "32"), "warn": ("!", "33"), "fail": ("✗", "31"), "skip": ("-", "2")}
# For an encoding without them, where both would show as "?".
_PLAIN_MARKS = {"✓": "+", "✗": "x"}


def say(line: str = "") -> None:
    _write(sys.stdout, _prose(line, sys.stdout))


def say_data(text: str) -> None:
    """Print a server's answer. Only for a terminal is it cleaned: a script gets it unchanged."""
    if terminals.is_terminal(sys.stdout):
        _write(sys.stdout, printable(mask_known(text)))
    else:
        _send(sys.stdout.buffer, mask_known(text).encode(errors="replace") + b"\n")


def say_link(text: str, stream: TextIO) -> None:
    """Print a line with a sign-in link, which must work even if it names a URL that we mask."""
    _write(stream, printable(text))


def note(line: str = "") -> None:
    _write(sys.stderr, _prose(line, sys.stderr))


def fail(error: AuthsyncError, *, as_json: bool) -> None:
    if as_json:
        report = {"message": error.message, "fix": error.fix, "exit_code": error.exit_code}
        say_json({"event": "error", "ok": False, **report}, one_line=True)
    note(f"authsync: {' '.join(str(error).splitlines())}")


def _prose(text: str, stream: TextIO) -> str:
    lines = [
        (line[: len(line) - len(line.lstrip())], line.lstrip()) for line in _safe(text).split("\n")
    ]
    return "\n".join(lead + _wrapped(rest, len(lead), stream) for lead, rest in lines)


def verdict(status: str, line: str, *, indent: int = 0) -> None:
    """A result line, marked ok, warn, fail or skip."""
    mark, colour = _MARKS[status]
    if not mark.encode(sys.stdout.encoding or "utf-8", "ignore"):
        mark = _PLAIN_MARKS[mark]
    if has_colours(sys.stdout):
        mark = f"\x1b[{colour}m{mark}\x1b[0m"
    _write(sys.stdout, f"{' ' * indent}{mark} {_wrapped(_safe(line), indent + 2)}")


def explain(line: str, *, indent: int) -> None:
    """A sentence that belongs to the verdict above it."""
    _write(sys.stdout, " " * indent + _wrapped(_safe(line), indent))


def _wrapped(text: str, indent: int, stream: TextIO | None = None) -> str:
    """Wrap for a terminal. A command in backticks stays on one line, so that it can be copied."""
    if not is_terminal(stream := stream or sys.stdout):
        return text
    room = _columns(stream) - indent - 1
    glued = re.sub(r"`[^`]*`", lambda command: command[0].replace(" ", "\0"), text)
    lines = textwrap.wrap(glued, max(room, 20), break_long_words=False, break_on_hyphens=False)
    return f"\n{' ' * indent}".join(lines).replace("\0", " ")


def _columns(stream: TextIO) -> int:
    return os.get_terminal_size(stream.fileno()).columns or 100


def retell(line: str) -> None:
    """A line that another run of authsync printed into a pipe, with its mark coloured again."""
    text = line.lstrip()
    status = next((name for name, (mark, _) in _MARKS.items() if text.startswith(f"{mark} ")), None)
    if status:
        verdict(status, text[2:], indent=len(line) - len(text))
    else:
        say(line)


def say_json(value: object, *, one_line: bool = False) -> None:
    _write(sys.stdout, mask_known(json.dumps(value, indent=None if one_line else 2)))


def table(rows: list[list[str]], *, indent: int = 0) -> None:
    """Align the columns. In a terminal the last one wraps, under its row if there is no room."""
    rows = [[_safe(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)][:-1]
    start = indent + sum(widths)
    is_cramped = is_terminal(sys.stdout) and start > _columns(sys.stdout) - 24
    for *cells, last in rows:
        head = " " * indent + "".join(
            cell.ljust(width) for cell, width in zip(cells, widths, strict=True)
        )
        widest = len(last) if is_cramped else max(map(len, last.split()), default=0)
        if is_terminal(sys.stdout) and cells and start + widest >= _columns(sys.stdout):
            joined = " " * indent + _wrapped("  ".join(cells), indent)
            _write(sys.stdout, joined if is_cramped else head.rstrip())
            explain(last, indent=indent + 4)
        else:
            _write(sys.stdout, (head + _wrapped(last, start)).rstrip())


def is_terminal(stream: TextIO | None) -> bool:
    return terminals.is_terminal(stream) and os.environ.get("TERM") != "dumb"


def has_colours(stream: TextIO) -> bool:
    is_wanted = is_terminal(stream) and not os.environ.get("NO_COLOR")
    return is_wanted and terminals.enable_colours(stream)


def is_interactive() -> bool:
    return terminals.is_terminal(sys.stdin) and terminals.is_terminal(sys.stderr)


def ask(question: str) -> str:
    sys.stderr.write(_safe(question) + " ")
    sys.stderr.flush()
    return sys.stdin.readline().strip()


def confirm(question: str) -> bool:
    return ask(f"{question} [y/N]").lower() in ("y", "yes")


def agrees(consequence: str) -> bool:
    """Ask before a change. With no one to ask, that is an error of usage."""
    if not is_interactive():
        raise UsageError(f"Nothing was changed. {consequence}", "Add `--yes` to go ahead.")
    note(consequence)
    if not (is_agreed := confirm("Go ahead?")):
        note("Nothing was changed.")
    return is_agreed


def _safe(line: str) -> str:
    """For a person, also shortens the home folder to ~."""
    home = os.path.expanduser("~")
    if len(home) > 1 and is_terminal(sys.stdout):
        line = f" {line}".replace(f" {home}{os.sep}", f" ~{os.sep}")[1:]
    return printable(mask(line))


def _write(stream: TextIO, line: str) -> None:
    encoding = stream.encoding or "utf-8"
    _send(stream, line.encode(encoding, "replace").decode(encoding) + "\n")


def _send(stream: IO[AnyStr], data: AnyStr) -> None:
    try:
        stream.write(data)
        stream.flush()
    except OSError as error:
        if terminals.is_closed_pipe(error):
            raise BrokenPipeError from None
        raise
