"""What a sync is asked, and what it answers."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

from authsync.hosts.catalog import Host
from authsync.model.ledger import FileRecord, Placement
from authsync.model.records import Json
from authsync.store.foreign import Content

FindingKind = Literal[
    "profile", "sign-in", "file", "write", "read-only", "conflict", "consent",  # these fail a sync
    "deleted", "placeholder", "kept", "git", "renamed", "unsupported",
]  # fmt: skip
_FAILURES = ("profile", "sign-in", "file", "write", "read-only", "conflict", "consent")
_REMARKS = ("git", "renamed", "unsupported")


@dataclass(frozen=True)
class Options:
    restore: bool = False  # bring back entries that someone deleted
    replace_on: Collection[str] = ()  # hosts on which the user's own credential may be replaced
    replace_placeholders: bool = False  # in entries that are already ours
    leaving: bool = False  # take back everything
    skip: Collection[str] = ()  # files to leave alone this time


@dataclass(frozen=True)
class Finding:
    kind: FindingKind
    profile: str
    host: str | None
    path: str | None
    message: str
    fix: str = ""
    snippet: str | None = None  # a token-free entry to paste into a file that we cannot write

    @property
    def status(self) -> Literal["fail", "warn", "ok"]:
        return "fail" if self.kind in _FAILURES else "ok" if self.kind in _REMARKS else "warn"


@dataclass(frozen=True)
class Entry:
    """One server entry, as it is and as it should be. None is "not there"."""

    profile: str
    name: str
    before: Json | None = field(repr=False)
    after: Json | None = field(repr=False)
    placement: Placement | None


@dataclass
class FilePlan:
    path: str
    host: Host
    cached: bool
    before: Content | None = None
    after: Content | None = None
    record: FileRecord | None = None  # what the ledger should say afterwards
    entries: list[Entry] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    servers: Json = field(default_factory=dict, repr=False)  # every entry in the file, as read
    projects: Json = field(default_factory=dict, repr=False)  # per-project servers in the file
    displaced: list[Json] = field(default_factory=list, repr=False)
    needs_backup: bool = False

    @property
    def changes(self) -> bool:
        return self.before != self.after

    def leave_alone(self, record: FileRecord | None) -> None:
        self.after, self.record = self.before, record
        self.displaced, self.needs_backup = [], False


@dataclass
class Outcome:
    files: list[FilePlan] = field(default_factory=list)
    general: list[Finding] = field(default_factory=list)

    @property
    def findings(self) -> list[Finding]:
        return self.general + [finding for file in self.files for finding in file.findings]

    @property
    def failed(self) -> bool:
        return any(finding.status == "fail" for finding in self.findings)

    def entries(self, profile: str) -> list[tuple[FilePlan, Entry]]:
        return [(f, entry) for f in self.files for entry in f.entries if entry.profile == profile]
