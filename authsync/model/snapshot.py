"""What a server can do, as one flat list of actions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from authsync.status import SNAPSHOT_LIFETIME

MAX_ACTIONS = 100_000


@dataclass(frozen=True)
class SnapshotSummary:
    fetched_at: float
    total_actions: int
    failure: str | None = None

    def is_stale(self, now: float) -> bool:
        return self.failure is not None or abs(now - self.fetched_at) >= SNAPSHOT_LIFETIME


@dataclass(frozen=True)
class Snapshot:
    fetched_at: float
    # Each is a table with at least action, summary, read_only and destructive.
    actions: tuple[Any, ...] = ()
    tools: tuple[str, ...] = ()
    repeated_tools: tuple[str, ...] = ()
    etag: str | None = None
    failure: str | None = None  # why the latest fetch did not replace this

    @property
    def summary(self) -> SnapshotSummary:
        return SnapshotSummary(self.fetched_at, len(self.actions), self.failure)
