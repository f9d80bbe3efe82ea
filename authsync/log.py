"""The daemon's log: JSON lines in a private file of bounded size."""

from __future__ import annotations

import os
import threading
from contextlib import suppress
from typing import Protocol

import structlog

from authsync.text import mask

MAX_BYTES = 1 << 20  # and as much again in the one older file that is kept


class Log(Protocol):
    def info(self, event: str, **fields: object) -> object: ...
    def warning(self, event: str, **fields: object) -> object: ...


class _CappedFile:
    def __init__(self, path: str) -> None:
        self._path = path
        self._lock = threading.Lock()

    def info(self, line: str) -> None:
        with self._lock, suppress(OSError):  # a full disk must not stop the rotations
            flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
            with open(os.open(self._path, flags, 0o600), "ab") as file:
                file.write(mask(line).encode() + b"\n")
                is_full = file.tell() > MAX_BYTES
            if is_full:
                os.replace(self._path, f"{self._path}.1")

    warning = info


def open_log(path: str) -> Log:
    # No traceback processor: structlog's would write out local variables, tokens among them.
    log: Log = structlog.wrap_logger(
        _CappedFile(path),
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.JSONRenderer(),
        ],
    ).bind()
    return log
