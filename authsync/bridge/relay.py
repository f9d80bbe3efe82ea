"""Serving each of the editor's messages on a thread of its own. Every request gets one answer."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from authsync import results
from authsync.bridge import own_headers, stand_in
from authsync.bridge.calls import Call
from authsync.bridge.pipes import Editor, is_id, log
from authsync.bridge.upstream import Upstream
from authsync.errors import AuthsyncError, UnreachableError
from authsync.flows import account as accounts
from authsync.model.records import Json
from authsync.paths import Home
from authsync.remote.mcp.endpoint import NotMcpError, is_request, relayed_error

_OPENING = ("initialize", "notifications/initialized")
_OPENING_PATIENCE = 60
_HEAD_START = 0.25  # a cancellation that overtook its request would be ignored
_REMINDERS = (2, 8)
_LONGEST_PAUSE = 60
_LINGERING = 32


class Relay:
    def __init__(self, home: Home, name: str, headers_of: str | None, editor: Editor) -> None:
        self._home, self._name, self._headers_of, self._editor = home, name, headers_of, editor
        self._upstream: Upstream | None = None
        self._loading = threading.Lock()
        self._hello: Json | None = None  # the editor's `initialize`
        self._calls: dict[object, Call] = {}
        self._unfinished: set[Call] = set()
        self._answered: dict[Call, None] = {}  # whose streams are still open, oldest first
        self._opening: threading.Event | None = None  # later messages wait for the handshake
        self._owing_tools = threading.Lock()

    def upstream(self) -> Upstream:
        """The profile may be missing or broken when we start, and there later."""
        with self._loading:
            if self._upstream is None:
                account = accounts.load(self._home, self._name)
                own = {}
                if self._headers_of:
                    from authsync.flows import sync  # most bridges never need it

                    own = own_headers.resolve(sync.carried_headers(account, self._headers_of))
                self._upstream = Upstream(account, own, self._editor.send)
            return self._upstream

    def accept(self, message: Json) -> None:
        call = Call(message)
        if call.method == "notifications/cancelled":
            self._cancel(call)
            return
        if is_request(message):
            self._calls[message["id"]] = call
        if call.method == "initialize":
            self._hello = message
        if call.method != "subscriptions/listen":  # it never finishes
            self._unfinished.add(call)
        before = self._opening if call.method else None  # a handshake may wait for an answer
        done = threading.Event() if call.method in _OPENING else None
        self._opening = done or self._opening
        _start(self._serve, call, before, done)

    @property
    def is_idle(self) -> bool:
        return not self._unfinished

    def close(self) -> None:
        if self._upstream:
            self._upstream.close()

    def _serve(
        self, call: Call, before: threading.Event | None, done: threading.Event | None
    ) -> None:
        def answer(reply: Json) -> None:
            if call.settle():
                self._editor.send(reply)
            finish()
            self._linger(call)

        def finish() -> None:
            if self._calls.get(call.message.get("id")) is call:
                self._calls.pop(call.message["id"], None)
            self._unfinished.discard(call)
            if done:
                done.set()

        if before:
            before.wait(_OPENING_PATIENCE)
        try:
            self.upstream().send(call, self._hello, answer)
        except Exception as error:  # noqa: BLE001 - no request may be left without an answer
            if is_request(call.message) and not call.settled:
                answer(self._failure(call, error))
        finally:
            finish()
            self._answered.pop(call, None)
        if call.method == "notifications/initialized" and self._upstream:
            self._upstream.session.listen()

    def _linger(self, call: Call) -> None:
        """A stream is read to its end to keep the connection, but some servers never end one."""
        self._answered[call] = None
        for oldest in list(self._answered)[:-_LINGERING]:
            self._answered.pop(oldest, None)
            _start(oldest.hang_up)

    def _cancel(self, notice: Call) -> None:
        request_id = results.dig(notice.message, "params.requestId")
        call = self._calls.pop(request_id, None) if is_id(request_id) else None
        if call and call.method != "initialize" and call.settle():
            self._unfinished.add(notice)
            self._unfinished.discard(call)
            _start(self._withdraw, call, notice)

    def _withdraw(self, call: Call, notice: Call) -> None:
        """In the stateless era, hanging up is how the server is told."""
        if (sent_at := call.sent_at) is not None and self._hello:
            time.sleep(max(0, sent_at + _HEAD_START - time.monotonic()))
            self._serve(notice, None, None)
            for pause in _REMINDERS:  # a busy server may still have seen the two out of order
                time.sleep(pause)
                if call.is_under_way:
                    self._serve(notice, None, None)
        self._unfinished.discard(notice)
        call.hang_up()

    def _failure(self, call: Call, cause: Exception) -> Json:
        request, error = call.message, self._explain(call, cause)
        # Our own probe is here to learn the truth, and a wrong URL will not pass by waiting.
        is_probe = results.dig(self._hello, "params.clientInfo.name") == "authsync"
        if not (is_probe or isinstance(error, NotMcpError)):
            if call.method == "tools/list" and self._hello:
                self._owe_tools()
            result = stand_in.result(request, error, self._home, self._name)
            if result is not None:
                log(str(error))
                return {"jsonrpc": "2.0", "id": request["id"], "result": result}
        return relayed_error(request["id"], error)

    def _explain(self, call: Call, error: Exception) -> AuthsyncError:
        if not isinstance(error, AuthsyncError):
            return AuthsyncError(f"Unexpected {type(error).__name__}.", "Please report it.")
        # Servers of the session era refuse the stateless hello in odd ways, which mean nothing.
        if self._upstream and call.method != "server/discover":
            error = self._upstream.bearer.explain(error, call.held)
        if isinstance(error, UnreachableError) and call.method == "tools/call" and call.sent_at:
            advice = "The call was not repeated. If it reached the server, it may have run."
            return UnreachableError(error.message, advice)
        return error

    def _owe_tools(self) -> None:
        if self._owing_tools.acquire(blocking=False):
            _start(self._offer_tools)

    def _offer_tools(self) -> None:
        """Tell the editor as soon as the real list is to be had."""
        while self._upstream is None:
            time.sleep(1)
            with suppress(AuthsyncError):
                self.upstream()
        bearer, pause = self._upstream.bearer, 1.0
        time.sleep(pause)  # or an editor that asks again at once could keep us both spinning
        while True:
            stamp = bearer.stamp()
            if self._upstream.is_back():
                break
            pause = min(pause * 2, _LONGEST_PAUSE)
            bearer.wait_for_change(stamp, pause)
        self._owing_tools.release()
        self._editor.send({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})


def _start(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()
