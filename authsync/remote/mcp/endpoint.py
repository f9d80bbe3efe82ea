"""Streamable HTTP: one JSON-RPC message out, the server's messages back. Both eras."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from authsync.errors import (
    AuthsyncError,
    RejectedError,
    RemoteError,
    RpcError,
    ScopeError,
    SignInNeededError,
    UnreachableError,
)
from authsync.model import urls
from authsync.model.records import Json
from authsync.remote import bodies, challenge
from authsync.remote.bodies import UnreadableError
from authsync.remote.http import MESSAGE_LIMIT, OAUTH_LIMIT, Headers, Http, Reply, Stream
from authsync.remote.mcp import sse, stateless

_IDLE = 3600  # a tool may work for long in silence; callers that cannot wait set a deadline
_MAX_FRUITLESS_RESUMES = 3
_RELAYED = -32000


class SessionLostError(RemoteError):
    """The server no longer knows our session, and did not run the request."""


class NotMcpError(RemoteError):
    def __init__(self, url: str, status: int) -> None:
        super().__init__(
            f"{urls.shown(url)} does not answer as an MCP server (HTTP {status}).",
            "Check the URL: it often ends in /mcp. The old HTTP+SSE transport is not supported.",
        )


def is_request(message: Json) -> bool:
    return "method" in message and "id" in message


def answers(message: Json, request: Json) -> bool:
    return "method" not in message and message.get("id") == request.get("id")


def error_reply(request_id: Any, code: int, text: str, data: Json | None = None) -> Json:
    error = {"code": code, "message": text} | ({"data": data} if data else {})
    return {"jsonrpc": "2.0", "id": request_id, "error": error}


def relayed_error(request_id: Any, error: AuthsyncError) -> Json:
    """One of our own errors as the bridge answers it, marked so that a probe can tell."""
    kind = "sign-in" if isinstance(error, SignInNeededError) else "failure"
    return error_reply(request_id, _RELAYED, f"authsync: {error}", {"authsync": kind})


def restore_error(error: RemoteError) -> RemoteError:
    """The reverse of `relayed_error`. Any other error comes back as it is."""
    if isinstance(error, RpcError) and isinstance(error.data, dict) and "authsync" in error.data:
        kind = RejectedError if error.data["authsync"] == "sign-in" else UnreachableError
        return kind(error.text.removeprefix("authsync: ") + ".")
    return error


class Endpoint:
    """The state of one conversation with a server. Threads may share it, each with its own Http.

    `credentials` gives the headers for each request. After a 401, which means that the request
    did not run, `renew(headers, attempt)` says whether there are new ones to try.
    """

    def __init__(
        self,
        url: str,
        credentials: Callable[[], Headers],
        renew: Callable[[Headers, int], bool] = lambda _headers, _attempt: False,
    ) -> None:
        self.url = url
        self.session_id: str | None = None
        self.version: str | None = None
        self.marks: dict[str, stateless.Marks] = {}
        self._credentials = credentials
        self._renew = renew

    def send(self, http: Http, message: Json, *, may_renew: bool = True) -> Iterator[Json]:
        """Yield what the server says to this message, ending with its answer if it is a request."""
        opening = message.get("method") == "initialize"
        version = stateless.version_of(message)
        headers = {} if opening else self._session_headers()
        if version:
            headers = stateless.headers(message, version, self.marks)
        headers |= {"Content-Type": "application/json"}
        position = sse.Position()
        body = json.dumps(message, separators=(",", ":")).encode()
        try:
            with self._open(http, "POST", headers, body, may_renew=may_renew) as stream:
                if opening and stream.status < 300:
                    self.session_id = stream.headers.get("mcp-session-id")
                if (yield from self._relay(self._messages(stream, message, position), message)):
                    return
        except UnreachableError as error:
            if position.last_id is None or isinstance(error, UnreadableError):
                raise
        if is_request(message):
            yield from self._resume(http, message, sse.Position() if version else position)

    def listen(self, http: Http, position: sse.Position) -> Iterator[Json]:
        """What the server says unasked, or after `position`, until the stream ends."""
        headers = self._session_headers()
        if position.last_id:
            headers["Last-Event-ID"] = position.last_id
        with self._open(http, "GET", headers, None) as stream:
            if stream.status != 200 or not _is_event_stream(stream):
                reply = stream.read(OAUTH_LIMIT)
                raise reply.no_verdict() if reply.is_outage else NotMcpError(self.url, reply.status)
            yield from self._events(stream, position)

    def close(self, http: Http, credentials: Headers | None = None) -> None:
        if self.session_id:
            with suppress(AuthsyncError):
                headers = {**(credentials or self._credentials()), **self._session_headers()}
                http.request("DELETE", self.url, headers, deadline=1)
            self.session_id = None

    def _session_headers(self) -> dict[str, str]:
        pairs = {"Mcp-Session-Id": self.session_id, "MCP-Protocol-Version": self.version}
        return {name: value for name, value in pairs.items() if value and value.isascii()}

    @contextmanager
    def _open(
        self,
        http: Http,
        method: str,
        headers: Headers,
        body: bytes | None,
        *,
        may_renew: bool = True,
    ) -> Iterator[Stream]:
        accept = "application/json, text/event-stream" if body else "text/event-stream"
        attempt = 0
        while True:
            credentials = self._credentials()
            sent = {**credentials, "Accept": accept, **headers}
            with http.open(method, self.url, sent, body, idle=_IDLE) as stream:
                if stream.status not in (401, 403, 404):
                    yield stream
                    return
                asked = challenge.parse(stream.headers.get("www-authenticate", ""))
                if asked.get("error") == "insufficient_scope":
                    raise ScopeError(challenge.scopes(asked.get("scope")))
                if stream.status == 404 and "Mcp-Session-Id" in headers:
                    raise SessionLostError("The server has ended the session.", "Try again.")
                if stream.status != 401 and asked.get("error") != "invalid_token":
                    yield stream
                    return
            attempt += 1
            if not (may_renew and self._renew(credentials, attempt)):
                raise RejectedError(f"The server rejected the token (HTTP {stream.status}).", asked)

    def _messages(self, stream: Stream, request: Json, position: sse.Position) -> Iterator[Json]:
        if stream.status == 200 and _is_event_stream(stream):
            yield from self._events(stream, position)
            return
        reply = stream.read(MESSAGE_LIMIT)
        found = _decode(reply.body, self.url)
        if reply.status < 300 and (found or not is_request(request)):
            yield from found
        else:
            yield self._refusal(reply, found, request)

    def _refusal(self, reply: Reply, found: list[Json], request: Json) -> Json:
        """The JSON-RPC error in an HTTP error, given the request's id, which it may lack."""
        error = found[0].get("error") if found else None
        if isinstance(error, dict) and "code" in error and not reply.is_outage:
            lost = reply.status == 400 and "session" in str(error.get("message")).lower()
            if lost and self.session_id and not stateless.version_of(request):
                raise SessionLostError("The server has ended the session.", "Try again.")
            return {"jsonrpc": "2.0", "id": request.get("id"), "error": error}
        if reply.is_outage or reply.status in (403, 407):
            raise reply.no_verdict()
        raise NotMcpError(self.url, reply.status)

    def _events(self, stream: Stream, position: sse.Position) -> Iterator[Json]:
        try:
            for data in sse.events(stream.chunks(), position, MESSAGE_LIMIT):
                yield from _decode(data, self.url)
        except sse.EventTooLargeError:
            position.last_id = None  # resuming would only fetch it again
            raise bodies.too_large(self.url, MESSAGE_LIMIT) from None

    def _relay(self, messages: Iterator[Json], request: Json) -> Generator[Json, None, bool]:
        """Yield messages up to the request's answer, and return whether there was one."""
        for message in messages:
            if "error" in message and message.get("id") is None:
                message["id"] = request.get("id")
            done = is_request(request) and answers(message, request)
            if done and isinstance(message.get("result"), dict):
                self._learn(request, message["result"])
            yield message
            if done:
                # Reading to the end keeps the connection for the next request. A caller that
                # has a deadline stops before this, in case the server leaves the stream open.
                with suppress(RemoteError):
                    yield from messages
                return True
        return False

    def _resume(self, http: Http, request: Json, position: sse.Position) -> Iterator[Json]:
        """Take up a stream that broke before the answer. The request is never sent again."""
        fruitless = 0
        while position.last_id and fruitless < _MAX_FRUITLESS_RESUMES:
            time.sleep(min(position.retry, 30))
            before = position.last_id
            try:
                if (yield from self._relay(self.listen(http, position), request)):
                    return
            except UnreadableError:
                raise
            except RemoteError:
                pass  # not even a lost session may come out: callers take it to mean "did not run"
            fruitless = fruitless + 1 if position.last_id == before else 0
        raise UnreachableError(f"{urls.shown(self.url)} broke off before it answered.")

    def _learn(self, request: Json, result: Json) -> None:
        if request["method"] == "initialize" and isinstance(result.get("protocolVersion"), str):
            self.version = result["protocolVersion"]
        listing = request["method"] == "tools/list" and isinstance(result.get("tools"), list)
        if listing and stateless.version_of(request):
            valid = []
            for tool in result["tools"]:
                if isinstance(tool, dict) and (marks := stateless.marks_of(tool)) is not None:
                    valid.append(tool)
                    self.marks[str(tool.get("name"))] = marks
            result["tools"] = valid


def _is_event_stream(stream: Stream) -> bool:
    return stream.headers.get("content-type", "").lower().startswith("text/event-stream")


def _decode(data: bytes, url: str) -> list[Json]:
    """The JSON-RPC messages in a body, which may be a batch, or may be something else entirely."""
    value = bodies.parse_json(data, url)
    batch = value if isinstance(value, list) else [value]
    return [each for each in batch if isinstance(each, dict) and _is_message(each)]


def _is_message(value: Json) -> bool:
    """Some servers leave out `jsonrpc`; but any web API's object may have an id."""
    return "jsonrpc" in value or ("id" in value and bool({"result", "error"} & value.keys()))
