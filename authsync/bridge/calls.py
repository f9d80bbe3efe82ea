"""One message of the editor's, from its arrival until it is answered or cancelled."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from authsync.errors import AuthsyncError
from authsync.model.credentials import Credentials
from authsync.model.records import Json
from authsync.remote.http import Http


class AbandonedError(AuthsyncError):
    def __init__(self) -> None:
        super().__init__("The editor no longer waits for an answer.")


class Call:
    def __init__(self, message: Json) -> None:
        self.message = message
        self.method: str | None = message.get("method")  # None: an answer to the server
        self.settled = False  # answered or cancelled
        self.held: Credentials | None = None  # what it last went out with
        self.sent_at: float | None = None  # None while it is certain not to have run
        self._http: Http | None = None
        self._lock = threading.Lock()

    @property
    def is_under_way(self) -> bool:
        return self._http is not None

    def settle(self) -> bool:
        """True for the first to ask, so that there is one answer at most."""
        with self._lock:
            first, self.settled = not self.settled, True
        return first

    def depart(self, held: Credentials | None) -> None:
        """Before every attempt: a call cancelled while it waited for a token must not go out."""
        with self._lock:
            if self.settled:
                raise AbandonedError
            self.held, self.sent_at = held, time.monotonic()

    @contextmanager
    def using(self, http: Http) -> Iterator[None]:
        self._http = http
        try:
            yield
        finally:
            with self._lock:  # from here on the connection may carry someone else's call
                self._http = None

    def hang_up(self) -> None:
        """Again and again, because a connection that is still being made cannot be ended."""
        while True:
            with self._lock:
                if self._http is None:
                    return
                self._http.abort()
            time.sleep(0.05)
