"""An answer in the shape that one host accepts. No shape grants a permission."""

from __future__ import annotations

import json

from authsync import status
from authsync.hooks.context import Answer


def render(shape: status.Json, event: str, payload: status.Json, answer: Answer) -> str:
    templates = shape.get("output", {})
    native = shape.get("events", {}).get(event) or [""]
    reported = payload.get("hook_event_name")
    fill = {"{event}": reported if reported in native else native[0]}
    output = templates.get("silent")
    for key, text in (("deny" if answer.deny else event, answer.text), ("notice", answer.notice)):
        if text and key in templates:
            output = (output or {}) | _filled(templates[key], fill | {"{text}": text})
    return "" if output is None else json.dumps(output) + "\n"


def _filled(template: status.Json, fill: status.Json) -> status.Json:
    return {
        key: _filled(value, fill) if isinstance(value, dict) else fill.get(value, value)
        for key, value in template.items()
    }
