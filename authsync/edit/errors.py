"""Why a config cannot be read or changed.

Messages are lower-case fragments for the caller to put after a file name. They never quote the
file, which may hold tokens.
"""

from __future__ import annotations

from authsync.errors import FileError

MAX_BYTES = 64 * 1024 * 1024
MAX_DEPTH = 200

TOO_BIG = f"larger than the limit of {MAX_BYTES >> 20} MiB"
TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"
TOO_MANY_DIGITS = "a number has too many digits"
TRUNCATED = "the file ends too early, as if truncated"


class ParseError(FileError):
    """The bytes are not a config in the expected syntax."""

    def __init__(self, message: str, fix: str = "Correct the file, then try again.") -> None:
        super().__init__(message, fix)


class EditError(FileError):
    """The change cannot be made safely."""

    def __init__(self, message: str, fix: str = "Make the change by hand.") -> None:
        super().__init__(message, fix)
