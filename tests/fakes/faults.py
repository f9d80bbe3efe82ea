"""Replies for `FakeServer.intercept`. The slow ones end when their server closes."""

import json
from dataclasses import replace

from authsync.demo.server.web import Reply, json_reply, redirect

__all__ = ["Reply", "json_reply", "redirect"]


def html_reply(text="<h1>Blocked by your firewall</h1>", status=200):
    return Reply(status, {"Content-Type": "text/html"}, text.encode())


def oauth_error(code, status=400, **members):
    return json_reply({"error": code, **members}, status)


def sse_reply(messages, headers=None):
    """One event for each JSON-RPC message, sent as the iterable yields it."""
    events = (f"event: message\ndata: {json.dumps(each)}\n\n".encode() for each in messages)
    return Reply(200, {"Content-Type": "text/event-stream", **(headers or {})}, events)


def edit_json(reply, **changes):
    """The same reply with some top-level members changed. None removes one."""
    kept = {key: value for key, value in json.loads(reply.body).items() if key not in changes}
    changed = {key: value for key, value in changes.items() if value is not None}
    return replace(reply, body=json.dumps(kept | changed).encode())


def drop(_reply=None):
    """Hang up without a word. `drop(server.normally(request))` loses a reply that took effect."""
    raise ConnectionAbortedError


def stall(server):
    """Say nothing, for as long as the server lives."""
    server.closing.wait()
    drop()


def drip(server, pause=0.1, content_type="application/json"):
    """A body that never ends, yet never pauses long enough for a read to time out."""
    return endless(server, b" ", pause=pause, content_type=content_type)


def endless(server, chunk=b" " * 65536, pause=0, content_type="application/json"):
    """A body that never ends, as fast as the client reads it."""

    def chunks():
        while not server.closing.wait(pause):
            yield chunk
        drop()

    return Reply(200, {"Content-Type": content_type}, chunks())
