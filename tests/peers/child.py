"""What both server processes do first."""

import json
import os
import socket
import sys
import threading
from types import SimpleNamespace


def start():
    """Return the options and the listening socket that the parent made for us."""
    options = SimpleNamespace(**json.loads(sys.argv[1]))
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    return options, socket.socket(fileno=options.listener)


def _exit_with_parent():
    # The pipe closes however the parent ends, even by SIGKILL.
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)
