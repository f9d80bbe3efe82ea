"""The child process that talks to the OS keyring: one JSON request a line, one reply a line.

A keyring call can block for ever, and only a process can be ended for certain.
"""

from __future__ import annotations

import json
import os
import sys
import threading
from contextlib import suppress
from typing import Any

import keyring
import keyring.errors

SERVICE = "authsync"


class _SeenLockedError(Exception):
    """Found locked without a dialog, so asking again disturbs no one."""


def _check_backend(*, may_prompt: bool) -> None:
    backend = keyring.get_keyring()
    backend = next(iter(getattr(backend, "backends", ())), backend)  # look inside a chain
    module = type(backend).__module__
    if module.startswith("keyrings.alt") and not os.environ.get("PYTHON_KEYRING_BACKEND"):
        raise keyring.errors.NoKeyringError("only a plain-text backend is installed")
    if module == "keyring.backends.SecretService" and not may_prompt:
        import secretstorage

        # Asking is quick and silent, where using a locked collection would raise a dialog.
        if secretstorage.get_default_collection(secretstorage.dbus_init()).is_locked():
            raise _SeenLockedError


def _answer(request: dict[str, Any]) -> str | None:
    if request["op"] == "get":
        return keyring.get_password(SERVICE, request["item"])
    if request["op"] == "set":
        keyring.set_password(SERVICE, request["item"], request["value"])
    elif request["op"] == "delete":
        with suppress(keyring.errors.PasswordDeleteError):
            keyring.delete_password(SERVICE, request["item"])
    else:
        _check_backend(may_prompt=request["value"] == "may-prompt")
    return None


def _send(descriptor: int, reply: dict[str, Any]) -> None:
    # If our parent has been killed we go on: its last requests may hold the new refresh token.
    with suppress(OSError), open(descriptor, "w", encoding="ascii", closefd=False) as pipe:
        pipe.write(json.dumps(reply) + "\n")


def main() -> None:
    replies = os.dup(1)
    os.dup2(2, 1)  # a backend that prints, or runs a program that does, must not garble them
    _send(replies, {})
    for line in sys.stdin:
        request = json.loads(line)
        # If our parent is killed, no one else would end a call that hangs.
        watchdog = threading.Timer(request["deadline"] + 2, os._exit, (1,))
        watchdog.start()
        try:
            reply = {"value": _answer(request)}
        except (keyring.errors.NoKeyringError, ImportError):
            reply = {"error": "absent"}
        except _SeenLockedError:
            reply = {"error": "seen-locked"}
        except keyring.errors.KeyringLocked:
            reply = {"error": "locked"}
        except Exception as error:  # noqa: BLE001 - backends raise anything; its text may be secret
            reply = {"error": type(error).__name__}
        watchdog.cancel()
        _send(replies, reply)


if __name__ == "__main__":
    main()
