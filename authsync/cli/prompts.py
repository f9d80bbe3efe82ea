"""The person's side of a sign-in: the code, the link, a QR code and a countdown."""

from __future__ import annotations

import argparse
import getpass
import io
import json
import re
import sys
import time
from contextlib import suppress

from authsync.accounts import drafts, registry
from authsync.accounts.account import Account
from authsync.base.secret import Secret, slots_in
from authsync.base.tables import Json
from authsync.base.text import decode
from authsync.cli import output
from authsync.discovery.reading import KEY
from authsync.errors import UsageError
from authsync.remote.http import MESSAGE_LIMIT
from authsync.remote.oauth.wire import usable_token
from authsync.system import folders, programs, terminals


class CannotAskError(UsageError):
    """A key or secret is missing, and there is no terminal to ask in."""


def ask_hidden(question: str) -> str:
    try:
        return getpass.getpass(question)
    except EOFError:
        output.note("")
        return ""


def read_stdin() -> str:
    raw = sys.stdin.buffer.read(MESSAGE_LIMIT) if sys.stdin else b""
    try:
        return decode(raw)
    except UnicodeDecodeError:
        raise UsageError("The text on stdin is not UTF-8.", "Convert it and try again.") from None


def show_attempt(profile: str, attempt: Json, *, as_json: bool) -> None:
    """Announce a code or link, whichever process is waiting on it."""
    if "user_code" in attempt:
        event = {
            "event": "device_code",
            "user_code": attempt["user_code"],
            "verification_uri": attempt["verification_uri"],
            "verification_uri_complete": attempt["link"],
            "expires_in": max(0, round(attempt["expires_at"] - time.time())),
        }
        lines = [f"Open {attempt['link']}", f"and confirm the code {attempt['user_code']}"]
    else:
        event = {"event": "browser", "url": attempt["link"]}
        lines = ["Open this link to sign in:", attempt["link"]]
    if as_json:
        output.say_link(json.dumps(event | {"profile": profile}), sys.stdout)
    else:
        output.say_link("\n".join(["", *(f"  {line}" for line in lines), ""]), sys.stderr)


class Terminal:
    """The person who typed the command. It is a `flows.attempts.Person`."""

    def __init__(self, args: argparse.Namespace, *, open_browser: bool = True) -> None:
        self.can_answer = output.is_interactive()
        self._as_json, self._open_browser = args.json, open_browser and not args.no_browser
        self._is_live = output.is_terminal(sys.stderr) and not args.json
        self._reads_stdin = any(
            getattr(args, e, None) for e in ("token_stdin", "secret_header", "asks_for")
        )
        self._expires_at = 0.0
        self._typed = ""
        self._input_ended = False

    def note(self, message: str) -> None:
        output.note(message)

    def confirm(self, question: str) -> bool:
        return output.confirm(question)

    def offer_key(self, account: Account) -> Secret | None:
        # Not a question of yes or no, where a pasted key would show.
        text = ask_hidden(f"Paste the key for {account.name}, or press Enter if you have none: ")
        return _secret(KEY, text, is_header=True) if text.strip() else None

    def ask_secrets(self, account: Account, names: list[str]) -> dict[str, Secret]:
        """Ask for each secret, or read them from stdin, one on each line."""
        labels = [f"the secret {name}" if name else "the key" for name in names]
        if self.can_answer:
            texts = [ask_hidden(f"Paste {each} for {account.name}: ") for each in labels]
        elif self._reads_stdin:
            texts = read_stdin().strip().split("\n", len(names) - 1)
        else:
            takes = f"{account.name} takes {' and '.join(labels)}."
            raise CannotAskError(takes, _how_to_give(account, names))
        if len(texts) < len(names):
            raise UsageError(
                "A secret is missing on stdin.", f"Give a line each: {', '.join(labels)}."
            )
        is_header = not account.profile.is_local
        return {
            name: _secret(name, text, is_header=is_header)
            for name, text in zip(names, texts, strict=True)
        }

    def show_attempt(self, profile: str, attempt: Json) -> None:
        show_attempt(profile, attempt, as_json=self._as_json)
        if self._open_browser and terminals.has_browser():
            with suppress(OSError):  # in a child, or a browser's chatter would land in our JSON
                opener = [sys.executable, "-P", "-m", "webbrowser", "-t", attempt["link"]]
                programs.start_detached(opener, cwd=folders.safe_cwd())
        self._expires_at = attempt.get("expires_at", 0)
        if self._as_json:
            return
        if "user_code" not in attempt:
            output.note("If the browser is on another machine, paste the address that it ends at:")
        elif self._is_live:
            _show_qr(attempt["link"])
        else:
            left = _clock(self._expires_at - time.time())
            output.note(f"Waiting for approval, for up to {left} ...")

    def sleep(self, seconds: float) -> None:
        if not self._is_live:
            time.sleep(seconds)
            return
        from rich.console import Console

        until = time.monotonic() + seconds
        with Console(stderr=True).status("") as line:
            while (left := until - time.monotonic()) > 0:
                line.update(f"Waiting for approval, {_clock(self._expires_at - time.time())} left")
                time.sleep(min(left, 0.25))

    def pasted(self) -> str | None:
        """A whole line from stdin, if one has come. It never blocks."""
        self._typed += self._available_input()
        line, ended, rest = self._typed.replace("\r", "\n").partition("\n")
        if not ended:
            return None
        self._typed = rest
        return line.strip()

    def _available_input(self) -> str:
        if self._input_ended:
            return ""
        typed = terminals.waiting_input()
        self._input_ended = typed is None
        return "\n" if typed is None else typed


def _clock(seconds: float) -> str:
    minutes, rest = divmod(max(0, round(seconds)), 60)
    return f"{minutes}:{rest:02}"


def _show_qr(link: str) -> None:
    import segno

    with suppress(ValueError):  # too long for a code, or a terminal that has no block characters
        drawing = io.StringIO()
        segno.make(link, error="l", micro=False).terminal(drawing, compact=True, border=2)
        # White on black whatever the theme, or a light terminal would show it inverted.
        lines = (f"  \x1b[97;40m{line}\x1b[0m\n" for line in drawing.getvalue().splitlines())
        text = "".join(lines) if output.has_colours(sys.stderr) else drawing.getvalue()
        text.encode(sys.stderr.encoding)
        sys.stderr.write(text + "\n")


def _secret(name: str, text: str, *, is_header: bool) -> Secret:
    text = text.strip()
    if name == KEY:
        found, form = (
            usable_token(re.sub(r"(?i)^(authorization:\s*)?bearer\s+", "", text)),
            "one word",
        )
    else:
        fits = text.isprintable() and text.isascii() if is_header else "\0" not in text
        found, form = Secret(text) if fits else None, "one line"
    if not (found and text):
        what = f"secret {name}" if name else "key"
        problem = f"is not {form} of ASCII" if text else "is empty"
        raise UsageError(f"The {what} {problem}.", f"Give the {what} and nothing else.")
    return found


def _how_to_give(account: Account, names: list[str]) -> str:
    is_saved = account.name in registry.names(account.home)
    if account.profile.is_local:
        options = " ".join(f"--secret {each}" for each in names)
        step = f"`authsync add {account.name} {options}`" if is_saved else "this command again"
        if not all(each.isidentifier() for each in names):
            return f"Pipe {' and '.join(names)}, one on each line, into {step}."
        return f"Put {' and '.join(names)} in the environment, and run {step}."
    if is_saved:
        what = "it" if len(names) == 1 else "them, one on each line,"
        return f"Pipe {what} into `authsync authorize {account.name} --token-stdin`."
    if set(names).intersection(slots_in(account.url)):
        return "Run this command in a terminal, where it can ask."
    command = drafts.authorize_command(account, with_key=KEY in names)
    return f"Run `{command}`, then this command again."
