"""Bytes to text and back, with the byte order mark as it was."""

from __future__ import annotations

import codecs
from dataclasses import dataclass

from authsync.edit.errors import ParseError

_SAVE_AS_UTF8 = "Save the file as UTF-8, then try again."


@dataclass(frozen=True)
class Encoding:
    codec: str
    bom: bytes = b""

    def encode(self, text: str) -> bytes:
        return self.bom + text.encode(self.codec)


_MARKED = (
    Encoding("utf-8", codecs.BOM_UTF8),
    Encoding("utf-16-le", codecs.BOM_UTF16_LE),
    Encoding("utf-16-be", codecs.BOM_UTF16_BE),
)


def decode(raw: bytes) -> tuple[str, Encoding]:
    encoding = _detect(raw)
    body = raw.removeprefix(encoding.bom)
    try:
        return body.decode(encoding.codec), encoding
    except UnicodeDecodeError as error:
        line = body[: error.start].decode(encoding.codec).count("\n") + 1
        name = "UTF-8" if encoding.codec == "utf-8" else "UTF-16"
        raise ParseError(f"line {line}: not valid {name}", _SAVE_AS_UTF8) from None


def _detect(raw: bytes) -> Encoding:
    # First, because the little-endian mark of UTF-32 begins with that of UTF-16.
    if raw.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        raise ParseError("encoded as UTF-32", _SAVE_AS_UTF8)
    for encoding in _MARKED:
        if raw.startswith(encoding.bom):
            return encoding
    # A config begins with an ASCII character, which UTF-16 pairs with a zero byte.
    if len(raw) >= 2 and raw[:2].count(0) == 1:
        raise ParseError("encoded as UTF-16 without a byte order mark", _SAVE_AS_UTF8)
    return Encoding("utf-8")
