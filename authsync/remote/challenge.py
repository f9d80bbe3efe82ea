"""The Bearer challenge of a WWW-Authenticate header (RFC 9110 section 11.6.1, RFC 6750)."""

from __future__ import annotations

import re

HEADER_NAME = r"[!#$%&'*+.^_`|~0-9A-Za-z-]+"
NEEDS_DPOP = "only dpop"  # a key that no server can send
FORBIDDEN = "only 403"  # likewise: it refused us, and gave no challenge
_ERRORS = ("use_dpop_nonce", "invalid_dpop_proof", "invalid_token", "insufficient_scope")
_PART = re.compile(r'([^\s,="]++)(?:\s*+=\s*+(?:"((?:[^"\\]|\\.)*+)"?|([^\s,]*+)))?')


def parse(header: str) -> dict[str, str]:
    """Return the parameters of the Bearer challenge, or else of the first one."""
    challenges: dict[str, dict[str, str]] = {}
    parameters = None
    for part in _PART.finditer(header[:16384]):
        name, quoted, bare = part[1].lower(), part[2], part[3]
        if quoted is None and bare is None:
            parameters = challenges.setdefault(name, {})
        elif parameters is not None:
            parameters.setdefault(name, bare if quoted is None else re.sub(r"\\(.)", r"\1", quoted))
    found = challenges.get("bearer", next(iter(challenges.values()), {}))
    if (dpop := challenges.get("dpop")) is None:
        return found
    if "bearer" not in challenges:
        return dpop | {NEEDS_DPOP: "true"}
    # The error stands in the challenge of the scheme that was used.
    return found | dpop if dpop.get("error") in _ERRORS else found


def scopes(value: object) -> tuple[str, ...]:
    """Split scopes at spaces or (GitHub) commas, or take a list. Drop what is no scope."""
    words = re.split(r"[\s,]+", value) if isinstance(value, str) else value
    if not isinstance(words, list):
        return ()
    valid = (w for w in words if isinstance(w, str) and re.fullmatch(r"[!#-\[\]-~]{1,256}", w))
    return tuple(dict.fromkeys(valid))[:500]
