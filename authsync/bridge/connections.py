"""Connections kept open between calls. Each carries one call at a time."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from authsync.model.environment import Network
from authsync.remote.http import Http

_KEPT = 8


class Connections:
    def __init__(self) -> None:
        self._idle: deque[tuple[Network, Http]] = deque()

    @contextmanager
    def borrow(self, network: Network) -> Iterator[Http]:
        http = self._take(network)
        try:
            yield http
        except BaseException:
            http.close()
            raise
        if len(self._idle) < _KEPT:
            self._idle.append((network, http))
        else:
            http.close()

    def _take(self, network: Network) -> Http:
        while True:
            try:
                made_for, http = self._idle.pop()
            except IndexError:
                return Http(network)
            if made_for == network:
                return http
            http.close()  # a sign-in has recorded another proxy or CA since
