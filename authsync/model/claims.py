"""What a token says about its holder. Unverified, so it is only ever shown, never trusted."""

from __future__ import annotations

import base64
import json

from authsync.model.records import Json
from authsync.model.secret import Secret
from authsync.text import plain

_NAME_KEYS = ("name", "display_name", "preferred_username", "username", "login", "user")
_ID_KEYS = ("sub", "user_id", "uid", "id")


def decode(token: Secret | None) -> Json:
    parts = token.reveal().split(".") if token else []
    if len(parts) != 3:
        return {}
    try:
        claims = json.loads(base64.urlsafe_b64decode(parts[1] + "=="))
    except (ValueError, RecursionError):
        return {}
    return claims if isinstance(claims, dict) else {}


def who(claims: Json) -> str | None:
    name, email = _first(claims, _NAME_KEYS), _first(claims, ("email",))
    person = f"{name} <{email}>" if name and email and name != email else name or email
    person = person or _first(claims, _ID_KEYS)
    role = _first(claims, ("role",))
    return f"{person} ({role})" if person and role else person


def _first(claims: Json, keys: tuple[str, ...]) -> str | None:
    values = (plain(claims[key], 60) for key in keys if isinstance(claims.get(key), str | int))
    return next(filter(None, values), None)
