"""One tools/call with the current token."""

from __future__ import annotations

from dataclasses import dataclass

from authsync import results
from authsync.errors import SignInNeededError
from authsync.flows import health, probe
from authsync.flows.account import Account
from authsync.flows.bearer import Bearer
from authsync.model.records import Json


@dataclass(frozen=True)
class Outcome:
    result: Json
    failed: bool


def call(account: Account, tool: str, arguments: Json, *, deadline: float) -> Outcome:
    bearer = Bearer(account)
    with bearer.client() as client:
        result = client.call_tool(tool, arguments, deadline=deadline)
    steps = (
        account.preset.steps
        if account.preset.steps and tool in account.preset.steps.tools
        else None
    )
    failure = results.failure(result, steps.results if steps else ())
    failed = failure is not None and (steps is not None or bool(result.get("isError")))
    if not failed and bearer.held:
        health.answered(account, bearer.held, accepted=True)
    # Said inside HTTP 200, so the call may have run and is not repeated; the next one can work.
    refused = failed and results.is_auth_failure(failure or "", account.preset.auth_errors)
    if refused and probe.mend(account).is_rejection:
        raise SignInNeededError(account.name, "the server rejects the token")
    return Outcome(result, failed)
