"""An editor's end of the bridge's pipes, in either era."""

import itertools
import json
import threading
from contextlib import suppress

from tests.machine import eventually

STATELESS = "2026-07-28"
META = "io.modelcontextprotocol/"
CLIENT = {"name": "test-editor", "version": "1"}
CAPABILITIES = {"elicitation": {}}
ERAS = ("sessions", "stateless")


class Editor:
    def __init__(self, process, era="sessions"):
        self.process, self.era = process, era
        self.received = []
        self._ids = itertools.count(1)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def connect(self):
        if self.era == "stateless":
            return self.ask("server/discover")
        hello = {
            "protocolVersion": "2025-11-25",
            "capabilities": CAPABILITIES,
            "clientInfo": CLIENT,
        }
        answer = self.ask("initialize", hello)
        self.notify("notifications/initialized")
        return answer

    def write(self, line):
        self.process.stdin.buffer.write(line + b"\n")
        self.process.stdin.buffer.flush()

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def notify(self, method, **params):
        self.send(method=method, params=params)

    def begin(self, method, params=None, **meta):
        """Send a request and return its id, without waiting."""
        if self.era == "stateless":
            meta |= {
                META + "protocolVersion": STATELESS,
                META + "clientCapabilities": CAPABILITIES,
                META + "clientInfo": CLIENT,
            }
        params = (params or {}) | ({"_meta": meta} if meta else {})
        self.send(id=(request_id := next(self._ids)), method=method, params=params)
        return request_id

    def begin_call(self, tool, arguments=None, **meta):
        return self.begin("tools/call", {"name": tool, "arguments": arguments or {}}, **meta)

    def ask(self, method, params=None):
        return self.answer_to(self.begin(method, params))

    def call(self, tool, arguments=None, **meta):
        return self.answer_to(self.begin_call(tool, arguments, **meta))

    def answers_to(self, request_id):
        return [m for m in self.received if "method" not in m and m.get("id") == request_id]

    def answer_to(self, request_id):
        return eventually(lambda: self.answers_to(request_id), f"the answer to {request_id}")[0]

    def heard(self, method):
        return [message for message in self.received if message.get("method") == method]

    def hear(self, method, nth=1):
        return eventually(lambda: self.heard(method)[nth - 1 :], method)[0]

    def quit(self):
        """Close the pipe. Returns the exit code, once all the output is in `received`."""
        self.process.stdin.close()
        code = self.process.wait(60)
        self._reader.join(60)
        return code

    def _read(self):
        with suppress(ValueError):  # the test has ended and closed the pipe
            for line in self.process.stdout:
                self.received.append(_parsed(line))


def _parsed(line):
    try:
        return json.loads(line)
    except ValueError:
        return {"not JSON": line}


def start(machine, era="sessions", *options):
    """A bridge for the profile `acme`, past its handshake."""
    editor = Editor(machine.start("bridge", "acme", *options), era)
    editor.hello = editor.connect()
    return editor


def text(answer):
    assert "result" in answer, answer
    assert not answer["result"].get("isError"), answer
    return answer["result"]["content"][0]["text"]


def error(answer):
    assert "error" in answer, answer
    return answer["error"]["message"]
