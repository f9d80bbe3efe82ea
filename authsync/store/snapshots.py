"""Capability snapshots on disk, each with a names index that a hook can search unparsed."""

from __future__ import annotations

import json

from authsync import status
from authsync.errors import FileError
from authsync.model import records
from authsync.model.records import Json
from authsync.model.snapshot import Snapshot, SnapshotSummary
from authsync.paths import Home
from authsync.store import files


def load(home: Home, name: str) -> Snapshot | None:
    """A damaged snapshot counts as none, since it can be fetched again."""
    try:
        snapshot = files.load_record(Snapshot, home.snapshot(name))
    except status.DamagedFileError:
        return None
    return snapshot if snapshot and all(map(_is_action, snapshot.actions)) else None


def _is_action(row: object) -> bool:
    return (
        isinstance(row, dict)
        and all(isinstance(row.get(key), str) for key in ("action", "summary"))
        and all(isinstance(row.get(key, ""), bool | None) for key in ("read_only", "destructive"))
    )


def summary(home: Home, name: str) -> SnapshotSummary | None:
    try:
        with open(home.names_index(name), encoding="utf-8") as file:
            if file.readline().strip() != status.INDEX_HEADER:
                return None
            return records.build(SnapshotSummary, json.loads(file.readline()), file.name)
    except (OSError, ValueError, FileError):
        return None


def save(home: Home, name: str, snapshot: Snapshot) -> None:
    lines = [status.INDEX_HEADER, json.dumps(records.dump(snapshot.summary))]
    for action in snapshot.actions:
        lines += _index_lines(action)
    files.write_state(home.snapshot(name), vars(snapshot))
    files.write_private(home.names_index(name), "\n".join([*lines, ""]).encode())


def _index_lines(action: Json) -> list[str]:
    effect = {True: "read", False: "write"}.get(action["read_only"], "unknown")
    names = filter(None, (action["action"], action.get("alias")))
    return [
        f"{name}\t{effect}\t{action.get('requires') or ''}" for name in names if name.isprintable()
    ]


def remove(home: Home, name: str) -> None:
    files.remove(home.names_index(name))
    files.remove(home.snapshot(name))
