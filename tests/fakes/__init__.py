"""The demo server with knobs, records and a fault hook: for what real servers won't do on cue."""

from tests.fakes.faults import (
    Reply,
    drip,
    drop,
    edit_json,
    endless,
    html_reply,
    json_reply,
    oauth_error,
    redirect,
    sse_reply,
    stall,
)
from tests.fakes.server import FakeServer, tool

__all__ = [
    "FakeServer",
    "Reply",
    "drip",
    "drop",
    "edit_json",
    "endless",
    "html_reply",
    "json_reply",
    "oauth_error",
    "redirect",
    "sse_reply",
    "stall",
    "tool",
]
