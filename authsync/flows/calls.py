"""One tools/call with the current token."""

from __future__ import annotations

from dataclasses import dataclass

from authsync import results
from authsync.errors import RpcError, SignInNeededError, UnreachableError
from authsync.flows import health, probe
from authsync.flows.account import Account
from authsync.flows.bearer import Bearer
from authsync.model.records import Json
from authsync.remote.http import DEADLINE

RENEWED = "The token was refused and has been renewed. Make the call again."


@dataclass(frozen=True)
class Outcome:
    result: Json
    failed: bool = False
    renewed: bool = False


def call(account: Account, tool: str, arguments: Json, *, deadline: float) -> Outcome:
    bearer = Bearer(account)
    try:
        result = _send(bearer, tool, arguments, deadline)
    except RpcError as error:
        renewed = _mend_if_refused(account, error.message)
        error.fix = RENEWED if renewed else f"See `authsync capabilities {account.name}`."
        raise
    steps = account.preset.steps
    if steps and tool in steps.tools:
        failure = results.failure(result, steps.results)
    else:  # another tool's answer may well hold a key named "error"
        failure = results.failure(result) if result.get("isError") else None
    if failure is not None:
        return Outcome(result, failed=True, renewed=_mend_if_refused(account, failure))
    if bearer.held:
        health.answered(account, bearer.held, accepted=True)
    return Outcome(result)


def _send(bearer: Bearer, tool: str, arguments: Json, deadline: float) -> Json:
    with bearer.client(min(deadline, DEADLINE)) as client:
        client.connect()
        try:
            return client.call_tool(tool, arguments, deadline=deadline)
        except UnreachableError as error:
            error.fix = "The tool may have run all the same; check before you call it again."
            raise


def _mend_if_refused(account: Account, failure: str) -> bool:
    """Whether the token was renewed. Refused inside HTTP 200, the call may have run in part."""
    if not results.is_auth_failure(failure, account.preset.auth_errors):
        return False
    refused = account.credentials().access_token
    if probe.mend(account).is_rejection:
        raise SignInNeededError(account.name, "the server rejects the token")
    return account.credentials().access_token != refused
