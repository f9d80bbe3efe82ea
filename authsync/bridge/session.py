"""The session era's state: the editor says hello once, but the server may need to hear it again."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Callable

from authsync import results
from authsync.errors import AuthsyncError, RpcError
from authsync.flows.bearer import Bearer
from authsync.model.records import Json
from authsync.remote.http import Http
from authsync.remote.mcp import sse, stateless
from authsync.remote.mcp.endpoint import Endpoint, NotMcpError, SessionLostError, answers
from authsync.text import plain

_LONGEST_PAUSE = 60


class Session:
    def __init__(
        self, endpoint: Endpoint, bearer: Bearer, to_editor: Callable[[Json], None]
    ) -> None:
        self.is_open = False
        self.epoch = 0  # changes whenever the session ends
        self._endpoint, self._bearer, self._to_editor = endpoint, bearer, to_editor
        self._changing = threading.Lock()
        self._listening = -1
        self._standing: dict[tuple[str, str], Json] = {}  # what a new session must be told again
        self._envelope: Json | None = None  # the `_meta` for a server that has no sessions
        self._ids = itertools.count()

    def note(self, request: Json) -> None:
        """Take note of a request that the server has granted."""
        method, uri = request["method"], str(results.dig(request, "params.uri"))
        if method == "initialize":
            self.is_open, self._envelope = True, None
        elif method in ("resources/subscribe", "logging/setLevel"):
            self._standing[method, uri] = request
        elif method == "resources/unsubscribe":
            self._standing.pop(("resources/subscribe", uri), None)

    def end(self, epoch: int) -> None:
        """Once, for all the requests that found it gone."""
        with self._changing:
            if self.epoch == epoch:
                self.is_open, self.epoch = False, epoch + 1

    def ensure_open(self, http: Http, hello: Json) -> None:
        if self.is_open:
            return
        with self._changing:
            if not self.is_open:
                self._open(http, hello)
                self.is_open = True
        self.listen()

    def dress(self, message: Json) -> Json:
        """The editor's message as this server wants it."""
        if self._envelope is None or "method" not in message:
            return message
        params = message["params"] if isinstance(message.get("params"), dict) else {}
        meta = params["_meta"] if isinstance(params.get("_meta"), dict) else {}
        return message | {"params": params | {"_meta": meta | self._envelope}}

    @property
    def is_real(self) -> bool:
        return self.is_open and self._envelope is None

    def _open(self, http: Http, hello: Json) -> None:
        self._envelope = None
        try:
            self._ask(http, hello)
        except (RpcError, NotMcpError):
            if not self._go_stateless(http, hello):
                raise
            return
        list(self._endpoint.send(http, {"jsonrpc": "2.0", "method": "notifications/initialized"}))
        for request in list(self._standing.values()):
            try:
                self._ask(http, request)
            except RpcError:
                continue  # the resource may be gone, which must not cost the session

    def _go_stateless(self, http: Http, hello: Json) -> bool:
        """An editor that we had to refuse the stateless hello is now in the wrong era."""
        envelope = {
            stateless.META + "protocolVersion": stateless.VERSION,
            stateless.META + "clientCapabilities": {},  # it could not answer `input_required`
            stateless.META + "clientInfo": results.dig(hello, "params.clientInfo"),
        }
        try:
            self._ask(http, {"method": "server/discover", "params": {"_meta": envelope}})
        except (RpcError, NotMcpError):
            return False
        self._envelope = envelope
        return True

    def _ask(self, http: Http, request: Json) -> None:
        request = request | {"jsonrpc": "2.0", "id": f"authsync-{next(self._ids)}"}
        for message in self._endpoint.send(http, request):
            if not answers(message, request):
                self._to_editor(message)
            elif isinstance(error := message.get("error"), dict):
                raise RpcError(plain(error.get("code")), plain(error.get("message")))
            else:
                return

    def listen(self) -> None:
        """Relay what the server says unasked, for as long as this session lasts."""
        with self._changing:
            if self.is_real and self._listening != self.epoch:
                self._listening = self.epoch
                threading.Thread(target=self._listen, args=(self.epoch,), daemon=True).start()

    def _listen(self, epoch: int) -> None:
        position, pause, attempts = sse.Position(), 0.0, 0
        while self.epoch == epoch:
            began, stamp = time.monotonic(), self._bearer.stamp()
            attempts += 1
            try:
                with Http(self._bearer.account.network) as http:
                    for message in self._endpoint.listen(http, position):
                        if self.epoch != epoch:
                            return
                        self._to_editor(message)
            except SessionLostError:
                return  # the next request will find that out too, and open a new one
            except NotMcpError:
                if attempts == 1:  # later, the server may only think the old stream still open
                    return
            except AuthsyncError:
                pass
            lasted = time.monotonic() - began > 10
            pause = min(max(position.retry, 0.1, 0 if lasted else pause * 2), _LONGEST_PAUSE)
            self._bearer.wait_for_change(stamp, pause)
