"""The stored access token, by the clock alone."""

from __future__ import annotations

import time
from collections.abc import Iterator

from authsync.diagnose.subject import FIX, Check, Subject
from authsync.text import span

_SOON = 3 * 24 * 3600


def run(subject: Subject) -> Iterator[Check]:
    held, now = subject.held, time.time()
    left = span((held.expires_at or now) - now)
    whose = f"The token of {held.who}" if held.who else "The token"
    if held.trouble and held.trouble.kind in ("refresh", "store"):
        yield Check("token", "fail" if held.is_expired(now) else "warn", held.trouble.message, FIX)
    elif held.trouble and held.trouble.kind == "scope":
        yield Check("token", "warn", held.trouble.message, subject.sign_in)
    elif held.is_expired(now):
        yield Check("token", "warn", f"{whose} expired {left} ago, and can be renewed.", FIX)
    elif held.expires_at is None:
        yield Check("token", "ok", f"{whose} has no known expiry.")
    elif not held.refreshable and held.expires_at - now < _SOON:
        yield Check(
            "token", "warn", f"{whose} expires in {left}, and cannot be renewed.", subject.sign_in
        )
    else:
        yield Check("token", "ok", f"{whose} expires in {left}.")
