"""What a check is given, and what it answers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from authsync.flows.account import Account
from authsync.flows.sync import FilePlan, Outcome
from authsync.flows.sync.delivery import Holder
from authsync.flows.sync.outcome import Entry
from authsync.model.credentials import Credentials

Status = Literal["ok", "warn", "fail", "skip"]

FIX = "Run `authsync diagnose --fix`."


@dataclass(frozen=True)
class Check:
    id: str
    status: Status
    message: str
    fix: str = ""
    host: str | None = None
    profile: str | None = None


@dataclass(frozen=True)
class Subject:
    """A profile that has credentials, and what a sync would do for it."""

    account: Account
    held: Credentials
    plan: Outcome

    @property
    def holder(self) -> Holder:
        return Holder(self.account, self.held)

    @property
    def sign_in(self) -> str:
        by_token = "" if self.held.grant else " --token-stdin"
        return f"Run `authsync authorize {self.account.name}{by_token}`."

    def entries(self) -> list[tuple[FilePlan, Entry]]:
        return [pair for pair in self.plan.entries(self.account.name) if pair[1].placement]
