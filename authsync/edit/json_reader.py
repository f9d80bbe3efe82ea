"""Reading JSON and JSONC: the data, and where each member of an object stands.

The standard library does the parsing. Comments and trailing commas are first overwritten with
spaces, so every position in that plain text is also a position in the original.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

from authsync.edit.braces import Item
from authsync.edit.errors import TOO_MANY_DIGITS, TRUNCATED, ParseError
from authsync.edit.splices import line_number, skip
from authsync.edit.values import Table

# Strings and comments match even when they are never closed. A pattern that failed there would
# be tried again from every later opener, in quadratic time.
_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"?'
_COMMENT = r"//[^\r\n]*|/\*.*?(?:\*/|\Z)"

GAP = re.compile(rf"(?:[ \t\r\n]+|{_COMMENT})*", re.DOTALL)
_WHITE_SPACE = re.compile(r"[ \t\r\n]*")

# Each of these steps over strings, and captures what it looks for.
_COMMENTS = re.compile(rf"{_STRING}|({_COMMENT})", re.DOTALL)
_TRAILING_COMMAS = re.compile(rf"{_STRING}|[\[{{]\s*,|(,)(?=\s*[\]}}])", re.DOTALL)
_BAD_NUMBERS = re.compile(rf"{_STRING}|(NaN|Infinity|\d{{640,}})|\d+", re.DOTALL)

_CAUSES = {
    "Expecting ','": "expected a comma",
    "Expecting ':'": "expected a colon",
    "Expecting property name": "expected a key in double quotes",
    "Expecting value": "expected a value",
    "Extra data": "unexpected text after the closing brace",
    "Invalid control character": "a string holds a line break or a control character",
    "Invalid \\": "a string holds an invalid backslash escape",
    "Unterminated string": TRUNCATED,
}


class Member(NamedTuple):
    key: str
    item: Item


class JsonObject(NamedTuple):
    start: int
    end: int
    members: list[Member]  # in the file's order, duplicates included


class Parsed(NamedTuple):
    plain: str  # the text as strict JSON
    data: Table
    root: JsonObject | None  # None if there is only white space and comments


def _refuse_constant(_name: str) -> NoReturn:
    raise ValueError


_decode = json.JSONDecoder(parse_constant=_refuse_constant).raw_decode


def read(text: str, *, strict: bool) -> Parsed:
    # Most JSONC files are plain JSON, and blanking takes several times as long as parsing.
    try:
        return _read_plain(text)
    except ValueError as error:
        if strict:
            raise _explain_strict(text, error) from None
    plain = _TRAILING_COMMAS.sub(_blank, _COMMENTS.sub(_blank, text))
    try:
        return _read_plain(plain)
    except ValueError as error:
        raise _explain(plain, error) from None


def read_object(plain: str, start: int) -> tuple[JsonObject, Table]:
    """Parse the object at `start` member by member, which gives their places in the same pass."""
    members: list[Member] = []
    data: Table = {}
    position = skip(_WHITE_SPACE, plain, start + 1)
    while not plain.startswith("}", position):
        if members:
            position = _step_over(",", plain, position)
        if not plain.startswith('"', position):
            raise json.JSONDecodeError("Expecting property name", plain, position)
        key, key_end = _decode(plain, position)
        value_start = _step_over(":", plain, skip(_WHITE_SPACE, plain, key_end))
        data[key], end = _decode(plain, value_start)
        members.append(Member(key, Item(position, key_end, value_start, end)))
        position = skip(_WHITE_SPACE, plain, end)
    return JsonObject(start, position + 1, members), data


def _read_plain(plain: str) -> Parsed:
    start = skip(_WHITE_SPACE, plain, 0)
    if start == len(plain):
        return Parsed(plain, {}, None)
    if plain[start] != "{":
        _decode(plain, start)  # a syntax error is the more telling complaint
        raise ParseError(f"line {line_number(plain, start)}: the top level is not an object")
    root, data = read_object(plain, start)
    end = skip(_WHITE_SPACE, plain, root.end)
    if end < len(plain):
        raise json.JSONDecodeError("Extra data", plain, end)
    return Parsed(plain, data, root)


def _step_over(delimiter: str, plain: str, position: int) -> int:
    if not plain.startswith(delimiter, position):
        raise json.JSONDecodeError(f"Expecting {delimiter!r}", plain, position)
    return skip(_WHITE_SPACE, plain, position + 1)


def _blank(match: re.Match[str]) -> str:
    found = match[1]
    # An unclosed comment stays, for the parser to stumble on.
    if found is None or (found.startswith("/*") and not found.endswith("*/", 2)):
        return match[0]
    return "\n".join(" " * len(line) for line in found.split("\n"))


def _found(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    return (match for match in pattern.finditer(text) if match[1])


def _explain_strict(text: str, error: ValueError) -> ParseError:
    if isinstance(error, json.JSONDecodeError):
        for pattern, name in ((_COMMENTS, "comment"), (_TRAILING_COMMAS, "trailing comma")):
            match = next(_found(pattern, text), None)
            if match and match.start() <= error.pos:
                return ParseError(
                    f"line {line_number(text, match.start())}: a {name} is not allowed in JSON",
                    f"Remove the {name}, then try again.",
                )
    return _explain(text, error)


def _explain(plain: str, error: ValueError) -> ParseError:
    if not isinstance(error, json.JSONDecodeError):
        # The decoder does not say where it met the number that it could not convert.
        number = next(_found(_BAD_NUMBERS, plain))
        position = number.start()
        cause = TOO_MANY_DIGITS if number[1].isdigit() else "NaN and Infinity are not JSON"
    elif error.pos == len(plain):
        position, cause = len(plain.rstrip()), TRUNCATED
    elif plain.startswith("/*", error.pos):
        position, cause = error.pos, "a comment is never closed"
    else:
        known = (cause for prefix, cause in _CAUSES.items() if error.msg.startswith(prefix))
        position, cause = error.pos, next(known, "not valid JSON")
    return ParseError(f"line {line_number(plain, position)}: {cause}")
