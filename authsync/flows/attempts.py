"""A sign-in while it waits for approval: one at a time, with its link on record for others."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Protocol

from authsync.accounts.account import Account
from authsync.base.secret import Secret
from authsync.base.tables import Json
from authsync.base.text import plain
from authsync.errors import AuthsyncError, BusyError
from authsync.remote.oauth.device import DeviceCode
from authsync.state import claims, launch, locks, status
from authsync.state.table import Home
from authsync.system import programs
from authsync.tokens import status_file
from authsync.tokens.approval import Prompter

_CODE_PATIENCE = 60
_TAKE_OVER = "take-over-sign-in-"
_TAKE_OVER_PATIENCE = 15


class Person(Protocol):
    """The person's side of a sign-in."""

    can_answer: bool  # questions, and the keyring's dialog

    def note(self, message: str) -> None: ...
    def show_attempt(self, profile: str, attempt: Json) -> None: ...
    def sleep(self, seconds: float) -> None: ...
    def pasted(self) -> str | None: ...
    def confirm(self, question: str) -> bool: ...
    def offer_key(self, account: Account) -> Secret | None: ...
    def ask_secrets(self, account: Account, names: list[str]) -> dict[str, Secret]: ...


class _GaveWayError(BusyError):
    pass


class _Announcer:
    """Shows a code or link to the person, and records it for hooks and other processes."""

    def __init__(self, account: Account, person: Person, *, is_unattended: bool) -> None:
        self.was_shown, self._is_unattended = False, is_unattended
        self._account, self._person = account, person
        self._notes: list[str] = []  # in the background, only the parent can pass them on

    def note(self, message: str) -> None:
        self._notes.append(message)
        self._person.note(message)

    def sleep(self, seconds: float) -> None:
        if not self._is_unattended:
            self._person.sleep(seconds)
            return
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            self._give_way()
            time.sleep(min(left, 0.2))

    def pasted(self) -> str | None:
        if self._is_unattended:
            self._give_way()
        return self._person.pasted()

    def _give_way(self) -> None:
        account = self._account
        if claims.is_claimed(account.home, _TAKE_OVER + account.name, seconds=_TAKE_OVER_PATIENCE):
            raise _GaveWayError("A command has taken over the sign-in.")

    def show_code(self, code: DeviceCode) -> None:
        link = code.verification_uri_complete or code.verification_uri
        about = {"user_code": code.user_code, "verification_uri": code.verification_uri}
        self._announce(
            {"link": link, "expires_at": code.expires_at, "interval": code.interval, **about}
        )

    def show_link(self, url: str) -> None:
        self._announce({"link": url})

    def _announce(self, attempt: Json) -> None:
        home, name, self.was_shown = self._account.home, self._account.name, True
        with suppress(AuthsyncError):
            status_file.note_sign_in(
                home, name, attempt | {"notes": self._notes, "is_unattended": self._is_unattended}
            )
        self._person.show_attempt(name, attempt)


@contextmanager
def announcing(
    account: Account, person: Person, *, is_unattended: bool, in_background: bool
) -> Iterator[Prompter]:
    """Give the prompter for one sign-in, and afterwards record how it ended."""
    announcer, failure = _Announcer(account, person, is_unattended=is_unattended), None
    try:
        yield announcer
    except AuthsyncError as error:
        if in_background and not isinstance(error, _GaveWayError):
            failure = {"error": plain(error.message, 400), "fix": error.fix}
            failure |= {"was_shown": "yes"} if announcer.was_shown else {}
        raise
    finally:
        if failure or announcer.was_shown:
            with suppress(AuthsyncError):
                status_file.note_sign_in(account.home, account.name, failure)


def sign_in_detached(home: Home, name: str, arguments: list[str]) -> Json | None:
    """Have another process sign in, unless one is at it. Return its code or link.

    Return None if it was approved so fast that the process has finished.
    """
    if waiting := status.waiting_sign_in(home, status.read(home), name):
        return waiting
    status_file.note_sign_in(home, name, None)
    child = programs.start_detached([*launch.program(), *arguments, "--background"])
    give_up = time.monotonic() + _CODE_PATIENCE
    while time.monotonic() < give_up:
        ended_with = child.poll()  # first, so that whatever it wrote last is seen below
        attempt: Json = status.read(home)["sign_ins"].get(name) or {}
        if "error" in attempt:
            raise AuthsyncError(attempt["error"], attempt["fix"])
        if "link" in attempt:
            return attempt
        if ended_with == 0:
            return None
        if ended_with is not None and not claims.is_locked(home.lock(f"{name}.sign-in")):
            break  # while it is locked, the child has lost to a sign-in whose code will do
        time.sleep(0.02)
    child.terminate()  # or it would wait on a code that no one has seen
    raise AuthsyncError("The background sign-in gave no code.", "Run it without --detach.")


@contextmanager
def sign_in_lock(account: Account, *, takes_over: bool = True) -> Iterator[None]:
    """Allow one sign-in at a time. This is the only lock that is held while a person approves.

    With `takes_over`, one that no one typed gives way.
    """
    home, name = account.home, account.name
    waiting = status.waiting_sign_in(home, status.read(home), name)
    takes_over = bool(takes_over and waiting and waiting.get("is_unattended"))
    if takes_over:
        claims.claim(home, _TAKE_OVER + name, seconds=0)
    with ExitStack() as stack:
        try:
            patience = _TAKE_OVER_PATIENCE if takes_over else 0.3
            stack.enter_context(locks.hold(home, f"{name}.sign-in", timeout=patience))
        except BusyError:
            waiting = status.waiting_sign_in(home, status.read(home), name)
            step = f"To finish it, {status.approval_step(waiting)}" if waiting else "Wait for it."
            raise BusyError(f"A sign-in for {name} is already under way.", step) from None
        finally:
            if takes_over:
                claims.release(home, _TAKE_OVER + name)
        yield


def end_unattended_sign_in(account: Account) -> None:
    """End a sign-in that no one typed, so that a late approval cannot undo a logout."""
    if status.waiting_sign_in(account.home, status.read(account.home), account.name):
        with suppress(BusyError), sign_in_lock(account):
            pass
