"""The three things that authsync asks of a server: hello, tools/list and tools/call."""

from __future__ import annotations

import functools
import itertools
import json
import time
from collections.abc import Iterator
from typing import Protocol, Self

from authsync import __version__
from authsync.errors import RejectedError, RemoteError, RpcError, ScopeError, UnreachableError
from authsync.model.records import Json
from authsync.model.snapshot import MAX_ACTIONS
from authsync.remote.http import DEADLINE, MESSAGE_LIMIT, Http
from authsync.remote.mcp import stateless
from authsync.remote.mcp.endpoint import (
    NotMcpError,
    SessionLostError,
    answers,
    error_reply,
    is_request,
)
from authsync.text import plain

SESSION_VERSION = "2025-11-25"
MAX_PAGES = 1000
_LISTING_DEADLINE = 120
_IDENTITY = {"name": "authsync", "version": __version__}
_TELL_OPERATOR = "Tell the server's operator."


class Transport(Protocol):
    url: str

    def send(self, http: Http, message: Json, *, may_renew: bool = True) -> Iterator[Json]: ...
    def close(self, http: Http) -> None: ...


class Client:
    """Connects at the first request, in whichever era the server speaks."""

    def __init__(
        self,
        http: Http,
        transport: Transport,
        *,
        deadline: float = DEADLINE,
        is_stateless: bool | None = None,
    ) -> None:
        self.deadline = deadline
        self.is_stateless = is_stateless
        self._http, self._transport = http, transport
        self._ids = itertools.count(1)
        self._tools: list[Json] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._transport.close(self._http)

    def connect(self) -> None:
        """Servers of the session era refuse the stateless hello in many ways, even with a 401.

        So that 401 must not cost a rotation, nor count against the token, until `initialize`
        has been refused as well.
        """
        if self.is_stateless is not None:
            return
        refusal: RemoteError | None = None
        try:
            if self._discover(may_renew=False):
                return
        except (RejectedError, ScopeError) as error:
            refusal = error
        except (RpcError, NotMcpError):
            pass
        except UnreachableError as error:
            if error.status is None:
                raise
            refusal = error
        try:
            self._initialize()
        except (RpcError, NotMcpError) as error:
            if not (isinstance(refusal, RejectedError) and self._discover(may_renew=True)):
                raise refusal or error from None

    def list_tools(self) -> list[Json]:
        """Every page. A tool may stand twice: pages can overlap."""
        if self._tools is None:
            try:
                self._tools = self._list_pages()
            except _CursorError:
                self._tools = self._list_pages()
        return self._tools

    def call_tool(self, name: str, arguments: Json, *, deadline: float | None = None) -> Json:
        self.connect()
        if self.is_stateless:
            self.list_tools()  # the schemas say which arguments are repeated as headers
        self.deadline = deadline or self.deadline
        result = self.request("tools/call", {"name": name, "arguments": arguments})
        if result.get("resultType") == "input_required":
            raise RemoteError(f"{plain(name)} asks for input.", "Call it from an editor.")
        return result

    def request(self, method: str, params: Json) -> Json:
        self.connect()
        try:
            return self._ask(method, params, stateless_era=bool(self.is_stateless))
        except SessionLostError:
            self._initialize()
            return self._ask(method, params, stateless_era=False)

    def _discover(self, *, may_renew: bool) -> bool:
        """Whether the server speaks the stateless era."""
        try:
            found = self._ask("server/discover", {}, stateless_era=True, may_renew=may_renew)
        except RpcError as error:
            supported = error.data.get("supported") if isinstance(error.data, dict) else None
            worth_repeating = stateless.VERSION in str(supported)
            if error.code != stateless.UNSUPPORTED_VERSION or not worth_repeating:
                raise
            found = self._ask("server/discover", {}, stateless_era=True, may_renew=may_renew)
        if stateless.VERSION in str(found.get("supportedVersions")):
            self.is_stateless = True
        return bool(self.is_stateless)

    def _initialize(self) -> None:
        hello = {"protocolVersion": SESSION_VERSION, "capabilities": {}, "clientInfo": _IDENTITY}
        self._ask("initialize", hello, stateless_era=False)
        self._within({"jsonrpc": "2.0", "method": "notifications/initialized"})
        self.is_stateless = False

    def _list_pages(self) -> list[Json]:
        tools: list[Json] = []
        params: Json = {}
        size, give_up = 0, time.monotonic() + _LISTING_DEADLINE
        for _ in range(MAX_PAGES):
            try:
                page = self.request("tools/list", params)
            except RpcError as error:
                raise _CursorError(error.code, error.text) if params else error from None
            if not isinstance(page.get("tools"), list):
                raise RemoteError("The server's tools/list holds no list of tools.", _TELL_OPERATOR)
            tools += [
                t for t in page["tools"] if isinstance(t, dict) and isinstance(t.get("name"), str)
            ]
            if len(tools) > MAX_ACTIONS:
                raise RemoteError(
                    "The server lists over the limit of 100,000 actions.", _TELL_OPERATOR
                )
            if page.get("nextCursor") is None:  # an empty string is a cursor like any other
                return tools
            params = {"cursor": page["nextCursor"]}
            size += len(json.dumps(page))
            if size > MESSAGE_LIMIT or time.monotonic() > give_up:
                raise RemoteError(
                    "The tool list is over the limit of 64 MiB or 2 min.", _TELL_OPERATOR
                )
        raise RemoteError("The tool list is over the limit of 1,000 pages.", _TELL_OPERATOR)

    def _ask(
        self, method: str, params: Json, *, stateless_era: bool, may_renew: bool = True
    ) -> Json:
        if stateless_era:
            meta = {
                stateless.META + "protocolVersion": stateless.VERSION,
                stateless.META + "clientCapabilities": {},
                stateless.META + "clientInfo": _IDENTITY,
            }
            params = {**params, "_meta": meta}
        request = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        answer = self._within(request, may_renew=may_renew)
        error, result = answer.get("error"), answer.get("result")
        if isinstance(error, dict):
            code = error.get("code") if isinstance(error.get("code"), int) else "unknown"
            raise RpcError(code, plain(error.get("message"), 400).rstrip("."), error.get("data"))
        if not isinstance(result, dict):
            raise NotMcpError(self._transport.url, 200)
        return result

    def _within(self, message: Json, *, may_renew: bool = True) -> Json:
        exchange = functools.partial(self._await, message, may_renew=may_renew)
        return self._http.within(self.deadline, self._transport.url, exchange)

    def _await(self, sent: Json, *, may_renew: bool = True) -> Json:
        for message in self._transport.send(self._http, sent, may_renew=may_renew):
            if is_request(sent) and answers(message, sent):
                return message
            if is_request(message):
                reply = {"jsonrpc": "2.0", "id": message["id"], "result": {}}
                if message["method"] != "ping":
                    reply = error_reply(message["id"], -32601, "authsync only calls tools")
                self._await(reply)
        return {}


class _CursorError(RpcError):
    """A later page was refused; the list may have changed, so it is read once more."""
