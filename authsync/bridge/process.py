"""The bridge's life: it runs until its editor closes the pipe, dies, or tells it to stop."""

from __future__ import annotations

import os
import queue
import signal
import sys
import threading
from contextlib import suppress
from typing import NoReturn

from authsync import launch
from authsync.bridge.pipes import Editor
from authsync.bridge.relay import Relay
from authsync.errors import AuthsyncError
from authsync.flows.account import Account

_LOOK_AROUND = 2
_DRAIN = 5  # a script may close the pipe right after its last request


def run(account: Account, own_headers: dict[str, str]) -> NoReturn:
    editor = Editor(sys.stdin.buffer, sys.stdout.buffer)
    relay = Relay(account, editor, own_headers)
    endings: queue.SimpleQueue[float] = queue.SimpleQueue()  # safe to use in a signal handler
    parent = os.getppid()

    def read() -> None:
        try:
            for message in editor.messages():
                relay.accept(message)
        finally:
            endings.put(_DRAIN)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: endings.put(0))
    threading.Thread(target=read, daemon=True).start()
    with suppress(AuthsyncError, OSError):
        launch.revive_daemon(account.home)
    patience = 0.0
    while os.getppid() == parent:  # another child of the editor may hold our pipe open
        try:
            patience = endings.get(timeout=_LOOK_AROUND)
            break
        except queue.Empty:
            relay.offer_tools_again()
    relay.finish(patience)
    os._exit(0)  # the reader may be blocked on stdin, which would abort a normal exit
