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
            raise keyring.errors.KeyringLocked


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


def main() -> None:
    replies, sys.stdout = sys.stdout, sys.stderr  # a backend that prints must not garble them
    replies.write("{}\n")
    replies.flush()
    for line in sys.stdin:
        request = json.loads(line)
        # If our parent is killed, no one else would end a call that hangs.
        watchdog = threading.Timer(request["deadline"] + 2, os._exit, (1,))
        watchdog.start()
        try:
            reply = {"value": _answer(request)}
        except (keyring.errors.NoKeyringError, ImportError):
            reply = {"error": "absent"}
        except keyring.errors.KeyringLocked:
            reply = {"error": "locked"}
        except Exception as error:  # noqa: BLE001 - backends raise anything; its text may be secret
            reply = {"error": type(error).__name__}
        watchdog.cancel()
        replies.write(json.dumps(reply) + "\n")
        replies.flush()


if __name__ == "__main__":
    main()
