"""The one judgement of a profile's health. Every command, hook and the daemon only show it.

It reads plain facts, so that a hook can give it those of the status file.
"""

from __future__ import annotations

from enum import StrEnum

from authsync.base.text import count, span

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal, TypedDict

    from authsync.base.tables import Json

    Level = Literal["ok", "warn", "fail"]

    class Problem(TypedDict):
        host: str | None
        level: Level
        message: str

    class Delivered(TypedDict, total=False):
        """What a sync found out about one profile."""

        entries: dict[str, dict[str, str | None]]  # by host, the delivery of each entry
        files: list[str]
        problems: list[Problem]

    class Facts(TypedDict, total=False):
        """What a profile is judged by. None of it is secret."""

        obtained_at: float
        expires_at: float | None
        refreshable: bool
        refresh_expires_at: float | None
        refresh_end_is_fixed: bool
        oauth: bool
        no_auth: bool
        has_command: bool  # which prints its key
        trouble: str  # the kind of `tokens.credentials.Trouble`
        problem: str
        sign_in_needed: str | None  # why
        snapshot: Json
        delivered: Delivered


ASSUMED_LIFE = 300  # of a renewable token that does not state its own
_NOTICE = 3 * 24 * 3600


class State(StrEnum):
    VALID = "valid"
    DUE = "due"  # to be renewed now
    ENDING = "ending"  # it works, but no renewal can move its end
    FAILING = "failing"  # a renewal, the server or a config; no sign-in would help
    REJECTED = "rejected"  # the server refuses it and no renewal has helped; it is asked again
    SIGN_IN_NEEDED = "needs sign-in"


class Health:
    """A state, and what to tell the person. `reason` is set when only a sign-in can help."""

    def __init__(
        self, state: State, level: Level = "ok", message: str = "", fix: str = "", reason: str = ""
    ) -> None:
        self.state, self.level, self.message, self.fix = state, level, message, fix
        self.reason = reason
        self.host: str | None = None  # the editor that it is about, if it is about one
        self.exit_code = 3 if reason else int(level == "fail")


def judge(name: str, facts: Facts, now: float) -> Health:
    """Judge a profile: its token first, then its entries in the editors, then its snapshot."""
    token, repair = judge_token(name, facts, now), _repair(name)
    problems = facts.get("delivered", {}).get("problems", [])
    broken = next((each for each in problems if each.get("level") == "fail"), None)
    if broken and token.level != "fail":
        failing = Health(State.FAILING, "fail", broken["message"], repair)
        failing.host = broken["host"]
        return failing
    warning = problems[0]["message"] if problems else facts.get("snapshot", {}).get("failure")
    if warning and token.level == "ok":
        return Health(token.state, "warn", warning, repair)
    return token


def judge_token(name: str, facts: Facts, now: float) -> Health:
    sign_in, repair = f"Run `{sign_in_command(name, facts)}`.", _repair(name)
    expired, trouble = is_expired(facts, now), facts.get("trouble")
    reason = facts.get("sign_in_needed")
    if expired and not facts.get("refreshable"):
        reason, trouble = "the token has expired, and came with no refresh token", None
    if reason:
        state = State.REJECTED if trouble == "rejected" else State.SIGN_IN_NEEDED
        return Health(state, "fail", f"{name} needs sign-in: {reason}.", sign_in, reason)
    stale = _hosts_with_header(facts) if expired or trouble == "stale" else []
    if facts.get("problem"):
        is_fatal = stale or "obtained_at" not in facts or (expired and is_failed_renewal(trouble))
        cannot_repair = trouble == "rejected" and not facts.get("refreshable")
        fix = sign_in if trouble == "scope" or cannot_repair else repair
        return Health(State.FAILING, "fail" if is_fatal else "warn", facts["problem"], fix)
    if expired:
        since = span(now - (facts["expires_at"] or now))
        message = f"The token expired {since} ago, and can be renewed."
        if stale:
            message += f" Until it is, the header in {', '.join(stale)} does not work."
            return Health(State.FAILING, "fail", message, repair)
        return Health(State.DUE, "warn", message, repair)
    if (end := _fixed_end(facts)) and end - now < _NOTICE:
        message = f"The sign-in expires in {span(max(0, end - now))}, and cannot be renewed."
        return Health(State.ENDING, "warn", message, sign_in)
    return Health(State.DUE if is_due(facts, now) else State.VALID)


def sign_in_command(name: str, facts: Facts) -> str:
    return f"authsync authorize {name}{' --token-stdin' if takes_a_key(facts) else ''}"


def unattended_option(facts: Facts) -> str:
    """Return what an agent adds to `authorize`, which must not wait for a person there."""
    return " --detach" if facts.get("oauth") else " --token-stdin" if takes_a_key(facts) else ""


def _repair(name: str) -> str:
    return f"Run `authsync diagnose --fix {name}`."


def takes_a_key(facts: Facts) -> bool:
    return not (facts.get("oauth") or facts.get("no_auth") or facts.get("has_command"))


def is_expired(facts: Facts, now: float) -> bool:
    end = facts.get("expires_at")
    return bool(end and now >= end)


def is_failed_renewal(trouble: object) -> bool:
    return trouble in ("refresh", "store")


def needs_renewal(trouble: object) -> bool:
    """Whether this is a trouble that the next renewal ends."""
    return is_failed_renewal(trouble) or trouble == "stale"


def is_due(facts: Facts, now: float) -> bool:
    """Whether to renew now. Also after a failure: the server may have acted, with short grace."""
    if not facts.get("refreshable"):
        return False
    clock_was_set_back = now < facts["obtained_at"] - 1
    return clock_was_set_back or needs_renewal(facts.get("trouble")) or now >= due_at(facts)


def due_at(facts: Facts) -> float:
    """Return when to renew: in the last fifth, or 5 minutes, of the token that ends first.

    That is late because some servers end the old access token at once.
    """
    start = facts["obtained_at"]
    end = facts.get("expires_at") or start + ASSUMED_LIFE
    refresh_end = facts.get("refresh_expires_at")
    if refresh_end and not (facts.get("refresh_end_is_fixed") and refresh_end - start <= 60):
        end = min(end, refresh_end)
    return end - min(300, (end - start) / 5)


def _fixed_end(facts: Facts) -> float | None:
    if not facts.get("refreshable"):
        return facts.get("expires_at")
    if not facts.get("refresh_end_is_fixed"):
        return None
    return float(max(facts["refresh_expires_at"] or 0, facts.get("expires_at") or 0))


def _hosts_with_header(facts: Facts) -> list[str]:
    """Return the hosts that cannot renew a token by themselves."""
    entries = facts.get("delivered", {}).get("entries", {})
    return [host for host, modes in entries.items() if "header" in modes.values()]


def tools_changed(name: str, number: int) -> str:
    step = f"See `authsync capabilities {name} --changes`."
    return f"The server has changed {count(number, 'tool')}. {step}"
