"""Reading our own TOML files, however an editor saved them."""

from __future__ import annotations

import codecs
import tomllib

from authsync.errors import FileError
from authsync.model.records import Json
from authsync.status import check_format
from authsync.text import unseen_fault

_LIMIT = 1 << 20


def read_text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            raw = file.read(_LIMIT + 1)
        if len(raw) > _LIMIT:
            raise FileError(f"{path} is over the limit of 1 MiB.", "Is it the right file?")
        wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return raw.decode("utf-16" if wide else "utf-8-sig")
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise FileError(f"{path}: line {line} is not UTF-8.", "Save the file as UTF-8.") from None


def parse_toml(text: str, source: str) -> Json:
    if "\0" in text:
        raise FileError(f"{source} looks like UTF-16 with no mark.", "Save the file as UTF-8.")
    try:
        data = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        message = f"{source} is not valid TOML: {error}.{unseen_fault(text)}"
        raise FileError(message, "Correct that line.") from None
    check_format(data.get("format", 1), source)
    return data
