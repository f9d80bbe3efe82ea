"""Relaying each of the editor's messages on a thread and a connection of its own.

A request is sent a second time only when the server has said that it did not run it: after a
401, a lost session, or a missing header.
"""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from authsync import results
from authsync.bridge.pipes import Editor
from authsync.bridge.session import Session
from authsync.errors import AuthsyncError, SignInNeededError, UnreachableError
from authsync.flows import health, probe, rotate
from authsync.flows.account import Account
from authsync.flows.bearer import Bearer
from authsync.model.records import Json
from authsync.remote.http import Http
from authsync.remote.mcp import stateless
from authsync.remote.mcp.client import Client
from authsync.remote.mcp.endpoint import (
    Endpoint,
    SessionLostError,
    answers,
    is_request,
    relayed_error,
)

_OPENING = ("initialize", "notifications/initialized")
_IDLE_CONNECTIONS = 8


@dataclass
class _Call:
    message: Json
    http: Http | None = None
    settled: bool = False  # answered or cancelled


class Relay:
    def __init__(self, account: Account, editor: Editor, own_headers: dict[str, str]) -> None:
        self._editor = editor
        self._bearer = bearer = Bearer(account, then=self._sync_behind)
        self._endpoint = Endpoint(account.url, lambda: own_headers | bearer.headers(), bearer.renew)
        self._session = Session(self._endpoint, self._connect, editor.send)
        self._idle: deque[Http] = deque()
        self._calls: dict[object, _Call] = {}
        self._chores: list[threading.Thread] = []
        self._opening = threading.Event()  # later messages wait for the handshake before them
        self._opening.set()
        self._owes_tools = False

    def accept(self, message: Json) -> None:
        method, call = message.get("method"), _Call(message)
        if method == "notifications/cancelled" and not self._cancel(message):
            return
        if is_request(message):
            self._calls[message["id"]] = call
        before = self._opening if method else None  # an answer may be what a handshake waits for
        done = threading.Event() if method in _OPENING else None
        self._opening = done or self._opening
        threading.Thread(target=self._serve, args=(call, before, done), daemon=True).start()

    def offer_tools_again(self) -> None:
        """If the editor was refused its tool list, tell it as soon as there is one to be had."""
        if self._owes_tools:
            with suppress(AuthsyncError), self._connect() as http:
                self._bearer.headers()
                if self._bearer.account.signed_in().trouble:  # it was an outage; is it over?
                    with Client(http, self._bearer.endpoint(), deadline=3) as client:
                        client.connect()
                self._owes_tools = False
                self._editor.send({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})

    def finish(self, patience: float) -> None:
        give_up = time.monotonic() + patience
        while self._calls and time.monotonic() < give_up:
            time.sleep(0.01)
        if self._bearer.held:
            last = self._bearer.account.headers(self._bearer.held.access_token)
            with self._connect() as http:
                self._endpoint.close(http, last)
        rotate.finish_rotations()
        for chore in self._chores:
            chore.join(20)

    def _connect(self) -> Http:
        return Http(self._bearer.account.network)

    def _cancel(self, notice: Json) -> bool:
        """Says whether the server must be told. In the stateless era, hanging up tells it."""
        request_id = results.dig(notice, "params.requestId")
        call = self._calls.pop(request_id, None) if isinstance(request_id, str | int) else None
        if call:
            call.settled = True
            if call.http and stateless.version_of(call.message):
                call.http.abort()
        return self._session.is_open

    def _serve(
        self, call: _Call, before: threading.Event | None, done: threading.Event | None
    ) -> None:
        if before:
            before.wait(60)
        try:
            call.http = self._idle.pop()
        except IndexError:
            call.http = self._connect()
        try:
            self._forward(call, call.http, done)
        except AuthsyncError as error:
            self._fail(call, error)
        except Exception as error:  # noqa: BLE001 - no request may be left without an answer
            self._fail(
                call, AuthsyncError(f"Unexpected {type(error).__name__}.", "Please report it.")
            )
        finally:
            http, call.http = call.http, None
            if done:
                done.set()
            if len(self._idle) < _IDLE_CONNECTIONS:
                self._idle.append(http)
            else:
                http.close()

    def _forward(self, call: _Call, http: Http, done: threading.Event | None) -> None:
        message, session = call.message, self._session
        method = message.get("method")
        if method == "initialize":
            session.hello, session.is_open = message, False
        elif session.hello and not session.is_open:
            if not is_request(message):
                return  # it belongs to the handshake that we answered ourselves
            session.reopen(http, session.epoch)
        epoch = session.epoch
        try:
            self._exchange(call, http, done)
        except SessionLostError:
            if is_request(message):
                session.reopen(http, epoch)
                self._exchange(call, http, done)
        if method == "notifications/initialized":
            session.listen()

    def _exchange(
        self, call: _Call, http: Http, done: threading.Event | None, *, learn: bool = True
    ) -> None:
        message = call.message
        for reply in () if call.settled else self._endpoint.send(http, message):
            if not (is_request(message) and answers(reply, message)):
                if "method" in reply:
                    self._editor.send(reply)
            elif learn and results.dig(reply, "error.code") == stateless.HEADER_MISMATCH:
                # The editor had the tool list cached, so we have not seen the header marks.
                with self._connect() as other:
                    Client(other, self._endpoint, is_stateless=True).list_tools()
                    self._exchange(call, other, done, learn=False)
            else:
                if message["method"] == "initialize" and "result" in reply:
                    self._session.opened()
                self._answer(call, reply)
                if done:
                    done.set()
                self._take_note(message, reply)

    def _answer(self, call: _Call, reply: Json) -> None:
        if not call.settled:
            call.settled = True
            self._editor.send(reply)
        self._calls.pop(call.message["id"], None)

    def _fail(self, call: _Call, error: AuthsyncError) -> None:
        message = call.message
        if call.settled or not is_request(message):
            return
        # Servers of the session era refuse the stateless hello in odd ways, which mean nothing.
        if message["method"] != "server/discover":
            error = self._bearer.explain(error)
        passing = isinstance(error, SignInNeededError | UnreachableError)
        self._owes_tools |= passing and message["method"] == "tools/list"
        if passing and message["method"] == "initialize":
            self._answer(call, self._session.stand_in(message, error))
        elif passing and message["method"] == "ping":
            self._answer(call, {"jsonrpc": "2.0", "id": message["id"], "result": {}})
        else:
            self._answer(call, relayed_error(message["id"], error))

    def _take_note(self, request: Json, reply: Json) -> None:
        account, held = self._bearer.account, self._bearer.held
        if request["method"] != "tools/call" or held is None:
            return
        result = reply.get("result")
        if isinstance(result, dict) and not result.get("isError"):
            health.answered(account, held, accepted=True)
            return
        said = results.text_of(result) or str(results.dig(reply, "error.message"))
        if results.is_auth_failure(said, account.preset.auth_errors):
            # Refused inside HTTP 200: it may have run, so only the next call can be helped.
            self._in_background(lambda: probe.mend(account))

    def _sync_behind(self, account: Account) -> None:
        self._in_background(lambda: rotate.sync_quietly(account))

    def _in_background(self, work: Callable[[], object]) -> None:
        def run() -> None:
            with suppress(AuthsyncError):
                work()

        chore = threading.Thread(target=run, daemon=True)
        chore.start()
        self._chores = [*(each for each in self._chores if each.is_alive()), chore]
