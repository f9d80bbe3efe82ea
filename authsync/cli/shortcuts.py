"""The commands that editors run all the time, started without the argument parser."""

from __future__ import annotations

import os
import sys
import time

from authsync.errors import AuthsyncError, UsageError
from authsync.state import claims, formats, health, status
from authsync.state.table import Home, check_name, is_name, split_home_options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn


def print_token(arguments: list[str]) -> bool:
    """Print a stored token that is plainly good. Return False to leave it to the full command."""
    try:
        home, [name] = split_home_options(arguments)
        facts, now = formats.CREDENTIALS.read(home.credentials(name)) or {}, time.time()
        vault, times = facts.get("vault"), status.facts_in(facts)
        if (
            "trouble" in facts
            or "is_bound" in facts
            or not facts["access_token"]
            or health.is_due(times, now)
            or health.is_expired(times, now)
            or (vault and os.path.exists(home.secrets(name, vault["generation"] + 1)))
            or not _names_url(home.profile(name), facts["url"])
        ):
            return False
        sys.stdout.write(facts["access_token"] + "\n")
        sys.stdout.flush()
    except (AuthsyncError, OSError, ValueError, LookupError, TypeError):
        return False
    return True


def _names_url(profile: str, url: str) -> bool:
    """Whether the profile has this URL, as we write it. tomllib is too slow to import."""
    with open(profile, encoding="utf-8") as file:
        lines = file.read().splitlines()
    return f'url = "{url}"' in lines and any(
        f"format = {number + 1}" in lines for number in range(formats.PROFILE.newest)
    )


def run_headers(arguments: list[str]) -> int:
    """Run the helper, announced before the slow imports: the session's hook starts as we do."""
    try:
        home, [_, name, *_] = split_home_options(arguments)
        is_ours = claims.claim(home, claim := f"check-{check_name(name)}", seconds=0)
    except (AuthsyncError, ValueError):
        is_ours = False  # the full command explains
    from authsync.cli import main

    try:
        return main.run(arguments)
    finally:
        if is_ours:
            claims.release(home, claim)


def run_bridge(arguments: list[str]) -> None:
    """Become the bridge. Return if the arguments are not of the usual kind."""
    from authsync import hosts

    try:
        home, rest = split_home_options(arguments)
    except UsageError:
        return
    match rest:
        case ["--url", url]:
            start_bridge(home, None, url)
        case [name] if is_name(name):
            start_bridge(home, name, None)
        case [name, "--host", host] if is_name(name) and host in hosts.ids():
            start_bridge(home, name, None, host)


def start_bridge(
    home: Home,
    name: str | None,
    url: str | None,
    host: str | None = None,
    headers_of: str | None = None,
    *,
    is_cached: bool = False,
) -> NoReturn:
    from authsync.accounts import local

    if name:
        local.become_if_possible(home, name, host)
    from authsync.accounts.account import ANY_HOST
    from authsync.relay import bridge
    from authsync.relay.core import EntryOptions

    def find_name() -> str:
        if name:
            return name
        from authsync.accounts import folders

        return folders.profile_for(home, str(url), os.curdir)

    bridge.run(home, find_name, EntryOptions(ANY_HOST if url else host, headers_of, is_cached))
