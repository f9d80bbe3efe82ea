"""The stdio fronts. Each runs until its editor closes the pipe, dies or stops it."""

from __future__ import annotations

import gc
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NoReturn

from authsync.accounts.environment import forget_inherited_network
from authsync.base import threads
from authsync.base.threads import start_thread
from authsync.base.trace import log
from authsync.errors import AuthsyncError
from authsync.relay.core import EntryOptions, Front, Relay
from authsync.relay.pipes import Editor
from authsync.state import launch, migrations
from authsync.state.table import Home
from authsync.system import pipes

if TYPE_CHECKING:
    from authsync.remote.mcp.stdio import Stdio

_POLL = 1
_DRAIN = 5  # a script may close the pipe right after its last request


def run(home: Home, find_name: Callable[[], str], options: EntryOptions) -> NoReturn:
    editor = _start(home)
    relay = Relay(home, find_name, options, editor.send)
    _run(home, editor, relay, partial(_profile_problem, relay))


def run_toolbox(home: Home, host: str | None) -> NoReturn:
    from authsync.relay.toolbox.front import Toolbox  # a bridge never needs it
    from authsync.relay.toolbox.shelf import Shelf

    editor = _start(home)
    _run(home, editor, Toolbox(Shelf(home, host), editor.send), lambda: None)


def _start(home: Home) -> Editor:
    """Make this process fit to run for long, and return the editor at its pipes."""
    forget_inherited_network()
    migrations.run(home)
    gc.freeze()
    gc.enable()
    threading.stack_size(2 << 20)  # a hundred of the usual 8 MiB would break a cap on memory
    return Editor(sys.stdin.buffer, sys.stdout.buffer)


def _run(
    home: Home, editor: Editor, relay: Front, find_problem: Callable[[], AuthsyncError | None]
) -> NoReturn:
    is_editor_alive = pipes.watch_parent()
    endings: queue.SimpleQueue[float] = queue.SimpleQueue()  # safe to use in a signal handler
    signals: list[int] = []

    def read() -> None:
        try:
            for message in editor.messages():
                relay.accept(message)
        finally:
            endings.put(_DRAIN)

    def on_signal(number: int, _frame: object) -> None:
        signals.append(number)
        endings.put(0)

    for number in threads.ENDING_SIGNALS:  # caught, so that none cuts a rotation short
        signal.signal(number, on_signal)
    start_thread(read)
    if problem := find_problem():
        log(str(problem))
    with suppress(AuthsyncError, OSError):
        launch.revive_daemon(home)
    give_up = time.monotonic() + _await_ending(endings, is_editor_alive, relay)
    while not relay.is_idle and endings.empty() and time.monotonic() < give_up:
        time.sleep(0.01)
    problem = problem and find_problem()
    threads.finish_deferred()
    if (program := _program_of(relay)) and signals:
        program.stop(signals[0])
    relay.close()
    if program and (status := program.exit_status) is not None:
        from authsync.system import children

        children.exit_as(status)
    # The reader may be blocked on stdin, which would abort a normal exit.
    os._exit(problem.exit_code if problem else 0)


def _program_of(front: Front) -> Stdio | None:
    """Return a bridge's local server, whose end is ours too. The toolbox outlives its servers."""
    return front.program if isinstance(front, Relay) else None


def _profile_problem(relay: Relay) -> AuthsyncError | None:
    try:
        relay.upstream()
    except AuthsyncError as error:
        return error
    return None


def _await_ending(
    endings: queue.SimpleQueue[float], is_editor_alive: Callable[[], bool], relay: Front
) -> float:
    """Wait for the end, and return how long the calls under way may still take."""
    while is_editor_alive():  # another child of the editor may hold our pipe open
        with suppress(queue.Empty):
            return endings.get(timeout=_POLL)
        if (program := _program_of(relay)) and program.has_quit:
            return _DRAIN
        relay.follow_changes()
    return 0
