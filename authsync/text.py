"""Making text from a server safe and short, before a terminal or a model sees it."""

from __future__ import annotations

import re

_ESCAPES = r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)"
_CREDENTIALS = r"(?i)(bearer )(?![$<{*])(?=[a-z]*[^a-z\s.,])[\w.~+/=-]{8,}|(://)[^/\s@]+(?=@)"
MASK = "***"

_known_secrets: dict[str, None] = {}  # an ordered set


def remember_secret(value: str) -> None:
    """Have `mask` hide this value, for servers quote tokens back in their errors."""
    if len(value) >= 8:
        _known_secrets.pop(value, None)
        _known_secrets[value] = None
        for oldest in list(_known_secrets)[:-1024]:
            _known_secrets.pop(oldest, None)


def mask_known(text: str) -> str:
    """Hide the secrets that this process has seen, and leave other data as it is."""
    for secret in list(_known_secrets):
        text = text.replace(secret, MASK)
    return text


def mask(text: str) -> str:
    """Also hide what merely looks like a secret: Bearer values, and passwords in URLs."""
    text = mask_known(text)
    if "@" in text or "earer " in text.lower():
        text = re.sub(_CREDENTIALS, lambda found: (found[1] or found[2]) + MASK, text)
    return text


def printable(text: str) -> str:
    """Drop escape sequences and control characters, but keep the lines."""
    if text.isprintable():
        return text
    text = re.sub(_ESCAPES, "", text)
    return "".join(each for each in text if each.isprintable() or each in "\n\t")


def plain(value: object, limit: int = 200) -> str:
    """One short line with no control characters and no secret."""
    text = " ".join(printable(mask(str(value)[: limit + 16384])).split())
    return text if len(text) <= limit else text[: limit - 3] + "..."


def unseen_fault(content: str) -> str:
    """A sentence on what may keep a file from parsing, but does not show in an editor."""
    faults = (
        (r"\r(?!\n)", "Its lines end in a bare carriage return."),
        ("\xa0", "It holds a no-break space."),
        ("[\u201c\u201d]", "It holds curly quotes."),
        ("^\ufeff?\\s*```", "It starts with a Markdown fence."),
    )
    return next((f" {said}" for pattern, said in faults if re.search(pattern, content)), "")


def span(seconds: float) -> str:
    """A length of time as people say it: 45 s, 12 min, 5 h, 3 days."""
    seconds = abs(seconds)
    for size, unit in ((86400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{round(seconds / size)} {unit}"
    return f"{round(seconds)} s"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
