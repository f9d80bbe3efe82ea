"""What the stateless era (2026-07-28) adds to each request: `_meta` and the Mcp-* headers."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator, Mapping
from typing import Any

from authsync.model.records import Json

VERSION = "2026-07-28"
META = "io.modelcontextprotocol/"
HEADER_MISMATCH, UNSUPPORTED_VERSION = -32020, -32022

# A tool's header name, for each path of properties that is marked with one.
Marks = dict[tuple[str, ...], str]

_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_MARK = "x-mcp-header"
_NOT_SCHEMAS = ("default", "const", "enum", "examples")


def version_of(message: Json) -> str | None:
    """The protocol version that a stateless request carries; None in the session era."""
    params = message.get("params")
    meta = params.get("_meta") if isinstance(params, dict) else None
    version = meta.get(META + "protocolVersion") if isinstance(meta, dict) else None
    return version if isinstance(version, str) else None


def headers(message: Json, version: str, marks: Mapping[str, Marks]) -> dict[str, str]:
    method, params = str(message.get("method")), message["params"]
    found = {"MCP-Protocol-Version": _encode(version), "Mcp-Method": _encode(method)}
    name = params.get(_NAMED_BY.get(method))
    if isinstance(name, str):
        found["Mcp-Name"] = _encode(name)
        for path, header in marks.get(name, {}).items() if method == "tools/call" else ():
            value = params.get("arguments")
            for key in path:
                value = value.get(key) if isinstance(value, dict) else None
            if value is not None:
                found[f"Mcp-Param-{header}"] = _encode(value)
    return found


def _encode(value: object) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    safe = text.isascii() and text.isprintable() and text == text.strip()
    if safe and not (text.startswith("=?base64?") and text.endswith("?=")):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="


def marks_of(tool: Json) -> Marks | None:
    """None if a mark is invalid, in which case the tool must not be offered."""
    marks: Marks = {}
    for path, schema in _marked(tool.get("inputSchema"), ()):
        header = schema[_MARK]
        if (
            not path
            or not isinstance(header, str)
            or not re.fullmatch(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+", header)
            or header.lower() in map(str.lower, marks.values())
            or schema.get("type") not in ("string", "integer", "boolean")
        ):
            return None
        marks[path] = header
    return marks


def _marked(root: Any, start: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...] | None, Json]]:
    """Each marked schema and its path; no path if it is not reached by `properties` alone."""
    waiting: list[tuple[Any, tuple[str, ...] | None]] = [(root, start)]
    while waiting:
        schema, path = waiting.pop()
        if isinstance(schema, list):
            waiting += [(each, None) for each in schema]
        if not isinstance(schema, dict):
            continue
        if _MARK in schema:
            yield path, schema
        for key, value in schema.items():
            if key == "properties" and isinstance(value, dict):
                waiting += [(v, None if path is None else (*path, k)) for k, v in value.items()]
            elif key not in _NOT_SCHEMAS:
                waiting.append((value, None))
