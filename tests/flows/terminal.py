"""A person who answers a command's questions at a terminal."""

import os
import pty
import select
import subprocess
from contextlib import suppress

from tests.machine import AUTHSYNC


class Terminal:
    """The command runs within the `with` block, and must have ended with `code` at its end."""

    def __init__(self, machine, *arguments, cwd, code=0):
        self.screen, self._code = "", code
        self._ours, theirs = pty.openpty()
        self._process = subprocess.Popen(
            [AUTHSYNC, *arguments],
            env=machine.env,
            cwd=cwd,
            **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
            start_new_session=True,  # or getpass would find the terminal of whoever runs the tests
        )
        os.close(theirs)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        try:
            while not failure and self._read():
                pass
            assert failure or self._process.wait(60) == self._code, self.screen
        finally:
            self._process.kill()
            self._process.wait()
            os.close(self._ours)

    def answer(self, question, line):
        while question not in self.screen:
            assert self._read(), self.screen
        os.write(self._ours, f"{line}\n".encode())

    def _read(self):
        assert select.select([self._ours], [], [], 60)[0], self.screen
        with suppress(OSError):  # how Linux says that the other side has closed
            more = os.read(self._ours, 65536)
            self.screen += more.decode(errors="replace")
            return more
        return b""
