"""`token NAME` when the stored token is plainly good, without importing the rest of authsync."""

from __future__ import annotations

import os
import sys
import time

from authsync import status
from authsync.errors import AuthsyncError
from authsync.paths import split_home_options


def run(arguments: list[str]) -> bool:
    """False in any other case, which the full command then handles or explains."""
    try:
        home, [name] = split_home_options(arguments)
        path = home.credentials(name)
        held = status.read_state(path) or {}
        expires_at, vault = held.get("expires_at"), held.get("vault")
        if (
            "trouble" in held
            or status.rotation_due(held["obtained_at"], expires_at, time.time())
            or (vault and os.path.exists(home.secrets(name, vault["generation"] + 1)))
            or not _names_url(home.profile(name), held["url"])
        ):
            return False
        sys.stdout.write(held["access_token"] + "\n")
        sys.stdout.flush()
    except (AuthsyncError, OSError, ValueError, LookupError, TypeError):
        return False
    return True


def _names_url(profile: str, url: str) -> bool:
    """As authsync writes it; tomllib would take longer to import than all the rest."""
    with open(profile, encoding="utf-8") as file:
        lines = file.read().splitlines()
    return f'url = "{url}"' in lines and f"format = {status.FORMAT}" in lines
