"""MCP over a child process's pipes, to try a bridge exactly as an editor would start it."""

from __future__ import annotations

import json
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress

from authsync.errors import RemoteError
from authsync.model.records import Json
from authsync.remote.http import Http
from authsync.remote.mcp.endpoint import is_request


class Stdio:
    def __init__(self, url: str, command: list[str], env: Mapping[str, str]) -> None:
        self.url = url
        try:
            self._child = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=env,
            )
        except OSError as error:
            raise ChildError(f"Cannot start {command[0]}: {error.strerror}.") from None

    def send(self, _http: Http, message: Json, *, may_renew: bool = True) -> Iterator[Json]:  # noqa: ARG002
        assert self._child.stdin  # noqa: S101 - both were opened as pipes
        assert self._child.stdout  # noqa: S101
        with suppress(OSError, ValueError):
            self._child.stdin.write(json.dumps(message).encode() + b"\n")
            self._child.stdin.flush()
            if not is_request(message):
                return
            for line in self._child.stdout:
                yield dict(json.loads(line))
        raise ChildError("The bridge ended without an answer.")

    def close(self, _http: Http) -> None:
        try:
            self._child.communicate(timeout=20)
        except (subprocess.TimeoutExpired, OSError, ValueError):
            self._child.terminate()  # not kill: it may be finishing a rotation


class ChildError(RemoteError):
    pass
