"""Filling, merging and writing the JSON templates of the host data."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

_SLOT = re.compile(r"(?<![${])\{(\w+)\}")


def fill_text(template: str, values: Mapping[str, Any]) -> str:
    """One pass, so braces in a value stay text. Slots that are not in `values` stay too."""
    return _SLOT.sub(lambda slot: str(values.get(slot[1], slot[0])), template)


def fill(template: Any, values: Mapping[str, Any]) -> Any:
    """A string that is one slot takes the value whole; a key whose value is None is left out."""
    if isinstance(template, dict):
        pairs = ((fill_text(key, values), fill(each, values)) for key, each in template.items())
        return {key: each for key, each in pairs if each is not None}
    if isinstance(template, list | tuple):
        return [fill(each, values) for each in template]
    if isinstance(template, str):
        slot = _SLOT.fullmatch(template)
        return values[slot[1]] if slot and slot[1] in values else fill_text(template, values)
    return template


def merge(base: Any, over: Any) -> Any:
    """Objects merge, lists grow, null removes a key, and anything else replaces."""
    if isinstance(base, dict) and isinstance(over, dict):
        merged = {**base, **{key: merge(base.get(key), each) for key, each in over.items()}}
        return {key: each for key, each in merged.items() if each is not None}
    if isinstance(base, list) and isinstance(over, list):
        return base + [each for each in over if each not in base]
    return over


def dig(value: Any, keys: Iterable[str]) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def json_bytes(value: object) -> bytes:
    return (json.dumps(value, indent=2, ensure_ascii=False) + "\n").encode()
