"""Replacing stretches of a text, and finding the white space around them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

NEWLINE = re.compile(r"\r\n?|\n")
SPACES = re.compile(r"[ \t]*")


class Splice(NamedTuple):
    """Put `text` in place of the characters from `start` to `end`."""

    start: int
    end: int
    text: str = ""


def insertion(position: int, text: str) -> Splice:
    return Splice(position, position, text)


def spliced(text: str, splices: Iterable[Splice]) -> str:
    """Apply all splices in one pass. Cuts may overlap; insertions at one place keep their order."""
    pieces = []
    position = 0
    for splice in sorted(splices, key=lambda splice: (splice.start, splice.end)):
        pieces += [text[position : splice.start], splice.text]
        position = max(position, splice.end)
    return "".join([*pieces, text[position:]])


def skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    """The position after whatever `pattern` matches at `position`."""
    match = pattern.match(text, position)
    return match.end() if match else position


def skip_back(characters: str, text: str, position: int) -> int:
    """The start of the run of `characters` that ends at `position`."""
    while position and text[position - 1] in characters:
        position -= 1
    return position


def line_break_before(text: str, position: int) -> int | None:
    """Where the previous line ends, if only indentation stands before `position`."""
    position = skip_back(" \t", text, position)
    for newline in ("\r\n", "\n", "\r"):
        if text.endswith(newline, 0, position):
            return position - len(newline)
    return None


def indent_before(text: str, position: int) -> str | None:
    """The indentation of the line, if nothing else stands before `position`."""
    if line_break_before(text, position) is None:
        return None
    return text[skip_back(" \t", text, position) : position]


def newline_of(text: str) -> str:
    first = text.find("\n")
    return "\r\n" if first > 0 and text[first - 1] == "\r" else "\n"


def line_number(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1
