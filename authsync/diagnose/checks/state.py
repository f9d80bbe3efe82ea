"""The files that all profiles share."""

from __future__ import annotations

from collections.abc import Iterator

from authsync import status
from authsync.diagnose.subject import FIX, Check
from authsync.model.ledger import Ledger
from authsync.paths import Home
from authsync.store import files


def damaged_files(home: Home) -> list[str]:
    damaged = []
    for read in (
        lambda: status.read_state(home.status),
        lambda: files.load_record(Ledger, home.ledger),
    ):
        try:
            read()
        except status.DamagedFileError as error:
            damaged.append(error.path)
    return damaged


def run(home: Home) -> Iterator[Check]:
    for path in damaged_files(home):
        yield Check("state", "warn", f"{path} is damaged; it can be rebuilt.", FIX)
