"""Proving a credential with a real tools/call, because tools/list often works without one."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from authsync import results
from authsync.errors import (
    AuthsyncError,
    RejectedError,
    RemoteError,
    RpcError,
    ScopeError,
    UnreachableError,
)
from authsync.flows import health, rotate
from authsync.flows.account import Account
from authsync.model import claims
from authsync.model.credentials import Credentials
from authsync.model.records import Json
from authsync.model.settings import Probe
from authsync.remote.http import DEADLINE, Http
from authsync.remote.mcp.client import Client, Transport
from authsync.remote.mcp.endpoint import Endpoint, restore_error
from authsync.text import plain

_IDENTITY = r"(?i)who_?-?am_?-?i|(^|[^a-z])(me|self|viewer)$|identity|current.?user|profile"
_NEAR_IDENTITY = r"(?i)user|account|auth"


@dataclass(frozen=True)
class Verdict:
    outcome: Literal["verified", "unverified", "failed"]
    message: str
    error: AuthsyncError | None = None  # why it failed
    called: bool = False  # a tool ran and succeeded
    who: str | None = None

    @property
    def is_rejection(self) -> bool:
        return isinstance(self.error, RejectedError)


def safe_tool(tools: list[Json]) -> Probe | None:
    """A read-only tool that needs no arguments, identity-like names first."""
    unsafe = {tool["name"] for tool in tools if not _is_safe(tool)}  # a name may stand twice
    names = [tool["name"] for tool in tools if tool["name"] not in unsafe]
    names.sort(
        key=lambda name: (not re.search(_IDENTITY, name), not re.search(_NEAR_IDENTITY, name))
    )
    return Probe(names[0]) if names else None


def _is_safe(tool: Json) -> bool:
    hints, schema = tool.get("annotations"), tool.get("inputSchema", {})
    return (
        isinstance(hints, dict)
        and hints.get("readOnlyHint") is True
        and hints.get("destructiveHint") is not True
        and isinstance(schema, dict)
        and not schema.get("required")
    )


def with_headers(
    account: Account,
    headers: Mapping[str, str],
    *,
    url: str | None = None,
    deadline: float = DEADLINE,
    control: bool = True,
) -> Verdict:
    endpoint = Endpoint(url or account.url, lambda: headers)
    return through(account, endpoint, deadline=deadline, control=control)


def through(
    account: Account, transport: Transport, *, deadline: float = DEADLINE, control: bool = True
) -> Verdict:
    """With `control`, the call is repeated with no token, which must fail."""
    try:
        with Http(account.network) as http, Client(http, transport, deadline=deadline) as client:
            probe = account.probe or safe_tool(client.list_tools())
            if probe is None:
                return Verdict("unverified", "The server has no read-only tool without arguments.")
            result, failure = _call(account, client, probe)
    except RemoteError as raised:
        error = _as_rejection(account, restore_error(raised))
        if isinstance(error, RpcError):
            return Verdict("unverified", f"No tool could be chosen. {error.message}")
        return Verdict("failed", error.message, error)
    tool = plain(probe.tool, 60)
    if failure is not None:
        return Verdict(
            "unverified", f"{tool} failed, but not for want of a token: {plain(failure)}"
        )
    who = _who(result) if re.search(_IDENTITY, probe.tool) else None
    if doubt := (_doubt(account, probe) if control else "was not tried without the token"):
        return Verdict("unverified", f"{tool} works, but {doubt}.", called=True, who=who)
    return Verdict("verified", f"{tool} works with the token, and not without.", None, True, who)


def _call(account: Account, client: Client, probe: Probe) -> tuple[Json, str | None]:
    """The result, and why the tool failed. A failure of auth is raised, wherever it was said."""
    steps = account.preset.steps
    try:
        result = client.call_tool(probe.tool, probe.arguments)
        failure = results.failure(result, steps.results if steps else ())
    except RpcError as error:
        if (original := restore_error(error)) is not error:
            raise original from None
        result, failure = {}, f"{error.text} (error {error.code})"
    text = failure or results.text_of(result)
    # Some servers say "Unauthorized" as if it were the answer; a real answer may merely quote it.
    plain_refusal = len(text) < 200 and not results.payload(result)
    if (failure or plain_refusal) and results.is_auth_failure(text, account.preset.auth_errors):
        raise RejectedError(f"{plain(probe.tool, 60)} refused the token: {plain(text)}")
    return result, failure


def _as_rejection(account: Account, error: RemoteError) -> RemoteError:
    if isinstance(error, RpcError) and results.is_auth_failure(
        error.message, account.preset.auth_errors
    ):
        return RejectedError(error.message)
    return error


def _doubt(account: Account, probe: Probe) -> str | None:
    endpoint = Endpoint(account.url, account.plain_headers)
    try:
        with Http(account.network) as http, Client(http, endpoint) as client:
            _, failure = _call(account, client, probe)
    except (RejectedError, ScopeError):
        return None
    except UnreachableError as error:
        return None if error.status == 403 else "could not be tried without the token"
    except RemoteError:
        return None  # the very call that worked a moment ago is now refused
    return "also works with no token" if failure is None else None


def _who(result: Json) -> str | None:
    body = results.payload(result)
    inner = next((body[key] for key in ("user", "result") if isinstance(body.get(key), dict)), body)
    text = str(body.get("result") or "") if body else results.text_of(result)
    return claims.who(inner) or (plain(text) if 0 < len(text) <= 60 else None)


def stored_token(
    account: Account, held: Credentials, *, deadline: float = DEADLINE, control: bool = True
) -> Verdict:
    """Probe the store's own token, and remember how it went."""
    verdict = with_headers(
        account, account.headers(held.access_token), deadline=deadline, control=control
    )
    remember(account, held, verdict)
    return verdict


def remember(account: Account, held: Credentials, verdict: Verdict) -> None:
    if verdict.error is None:
        health.answered(account, held, accepted=verdict.called)
    elif not (verdict.is_rejection and held.refreshable):  # that one is for a rotation to settle
        health.failed(account, held.digests[0], verdict.error)


def mend(account: Account, *, control: bool = False) -> Verdict:
    """Probe, and if the token is rejected, rotate once and probe again."""
    held = rotate.current(account, hopeful=True)
    verdict = stored_token(account, held, control=control)
    if verdict.is_rejection and held.refreshable:
        held = rotate.rotate(account, held.digests[0])
        verdict = stored_token(account, held, control=control)
        if verdict.error and verdict.is_rejection:
            health.failed(account, held.digests[0], verdict.error)
    return verdict
