"""The editor's side of the bridge: one JSON-RPC message a line."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from authsync.model.records import Json
from authsync.remote.http import MESSAGE_LIMIT
from authsync.remote.mcp.endpoint import error_reply


class Editor:
    def __init__(self, incoming: BinaryIO, outgoing: BinaryIO) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._writing = threading.Lock()

    def messages(self) -> Iterator[Json]:
        """Until the editor closes the pipe. What is no message is answered here."""
        while line := self._incoming.readline(MESSAGE_LIMIT):
            if len(line) == MESSAGE_LIMIT and not line.endswith(b"\n"):
                while (rest := self._incoming.readline(1 << 20)) and not rest.endswith(b"\n"):
                    pass
                self.send(error_reply(None, -32600, "The message is over the limit of 64 MiB."))
            elif line.strip():
                yield from self._parse(line)

    def _parse(self, line: bytes) -> Iterator[Json]:
        try:
            value = json.loads(line)
        except (ValueError, RecursionError):
            self.send(error_reply(None, -32700, "The line is not JSON."))
            return
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, dict) and isinstance(each.get("id"), str | int | float | None):
                yield each
            else:
                self.send(error_reply(None, -32600, "That is not a JSON-RPC message."))

    def send(self, message: Json) -> None:
        line = json.dumps(message, separators=(",", ":")).encode() + b"\n"
        with self._writing, suppress(OSError):  # if the editor has gone, the reader ends us
            self._outgoing.write(line)
            self._outgoing.flush()
