"""The session era's state: the editor says hello once, but the server may need to hear it again."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

from authsync import __version__
from authsync.errors import AuthsyncError, RpcError
from authsync.model.records import Json
from authsync.remote.http import Http
from authsync.remote.mcp import sse
from authsync.remote.mcp.client import SESSION_VERSION
from authsync.remote.mcp.endpoint import Endpoint, NotMcpError, SessionLostError, answers
from authsync.text import plain

_LONGEST_PAUSE = 60


class Session:
    def __init__(
        self, endpoint: Endpoint, connect: Callable[[], Http], to_editor: Callable[[Json], None]
    ) -> None:
        self.hello: Json | None = None  # the editor's `initialize`
        self.is_open = False
        self.epoch = 0  # counts the times that it was opened
        self._endpoint, self._connect, self._to_editor = endpoint, connect, to_editor
        self._opening = threading.Lock()
        self._listening = -1

    def opened(self) -> None:
        self.is_open = True
        self.epoch += 1

    def stand_in(self, hello: Json, error: AuthsyncError) -> Json:
        """Our own answer to `initialize`. Given an error, the editor would drop us for good."""
        params = hello["params"] if isinstance(hello.get("params"), dict) else {}
        result = {
            "protocolVersion": params.get("protocolVersion", SESSION_VERSION),
            "capabilities": {"tools": {"listChanged": True}},
            "serverInfo": {"name": "authsync-bridge", "version": __version__},
            "instructions": f"authsync: {error}",
        }
        return {"jsonrpc": "2.0", "id": hello["id"], "result": result}

    def reopen(self, http: Http, lost_epoch: int) -> None:
        """Repeat the editor's hello, once for all the requests that found the session gone."""
        with self._opening:
            if self.hello is None or self.epoch != lost_epoch:
                return
            hello = self.hello | {"id": f"authsync-hello-{self.epoch}"}
            for message in self._endpoint.send(http, hello):
                if not answers(message, hello):
                    self._to_editor(message)
                elif isinstance(error := message.get("error"), dict):
                    raise RpcError(plain(error.get("code")), plain(error.get("message")))
                else:
                    break
            ready = {"jsonrpc": "2.0", "method": "notifications/initialized"}
            list(self._endpoint.send(http, ready))
            self.opened()
        self.listen()

    def listen(self) -> None:
        """Relay what the server says unasked, for as long as this session lasts."""
        if self.is_open and self._listening != self.epoch:
            self._listening = self.epoch
            threading.Thread(target=self._listen, args=(self.epoch,), daemon=True).start()

    def _listen(self, epoch: int) -> None:
        position, pause = sse.Position(), 0.0
        with self._connect() as http:
            while self.epoch == epoch:
                began = time.monotonic()
                try:
                    for message in self._endpoint.listen(http, position):
                        self._to_editor(message)
                except (NotMcpError, SessionLostError):
                    return  # there is no such stream, or the next request will open a new session
                except AuthsyncError:
                    pass
                lasted = time.monotonic() - began > 10
                pause = min(max(position.retry, 0.1, 0 if lasted else pause * 2), _LONGEST_PAUSE)
                time.sleep(pause)
