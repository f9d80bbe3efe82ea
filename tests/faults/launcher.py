"""Runs authsync commands in forks of itself, and kills them: one JSON job a line, one reply a line.

Everything is imported once, so a kill lands in the work and not in Python's start-up. A step ends
with each call that changes a file or uses a socket. The product knows nothing of this.
"""

import gc
import json
import os
import select
import signal
import socket
import stat
import sys
import time
from contextlib import redirect_stdout

from authsync.__main__ import main

FILE_CALLS = ("open", "fsync", "replace", "rename", "unlink", "mkdir", "rmdir", "chmod", "truncate")


def warm_up(url):
    """Run the commands once in this process, so that its forks find every import and cache done."""
    sign_in = ["authorize", url, "--name", "acme", "--store", "file", "--json"]
    for arguments in (sign_in, ["refresh"], ["sync"], ["diagnose"], ["status"], ["logout", "acme"]):
        sys.argv = ["authsync", *arguments]
        with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):
            assert main() == 0, arguments
    gc.freeze()  # or each fork would copy every page, just to collect garbage


def is_step(name, arguments, previous):
    if name == "recv":  # a reply comes in any number of pieces, which must not renumber the steps
        return previous != "recv"
    if name == "open":
        return arguments[1] & os.O_CREAT and not str(arguments[0]).endswith(".lock")
    return name != "fsync" or stat.S_ISREG(os.fstat(arguments[0]).st_mode)


def count_steps(record, last, ignored):
    taken, previous = 0, None

    def wrap(owner, name):
        real = getattr(owner, name)

        def wrapper(*arguments, **options):
            nonlocal taken, previous
            result = real(*arguments, **options)
            if is_step(name, arguments, previous):
                path = os.path.basename(arguments[0]) if isinstance(arguments[0], str) else ""
                record.write(f"{name} {path}".strip() + "\n")
                taken, previous = taken + 1, name
                if taken == last:
                    os.kill(os.getpid(), signal.SIGKILL)
            return result

        setattr(owner, name, wrapper)

    for name in {*FILE_CALLS} - ignored:
        wrap(os, name)
    for name in {"send", "recv"} - ignored:
        wrap(socket.socket, name)


def become(job):
    os.environ.clear()
    os.environ.update(job["env"])
    os.chdir(job["cwd"])
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    output = os.open(job["output"], os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND)
    for descriptor in (1, 2):
        os.dup2(output, descriptor)
    with open(job["steps"], "w", buffering=1) as record:
        if not job["timed"]:
            os.fsync = lambda _: None  # it guards against power cuts, not kills, and is slow
        count_steps(record, job["step"], set(job["ignored"]))
        sys.argv = ["authsync", *job["arguments"]]
        code = main()
    sys.stdout.flush()
    return code


def run(job):
    """The end of the pipe closes when the child exits, which `select` can wait for."""
    ended, held_open = os.pipe()
    started = time.monotonic()
    if (child := os.fork()) == 0:
        code = 70
        try:
            code = become(job)
        finally:
            os._exit(code)
    os.close(held_open)
    if not select.select([ended], [], [], job["after"] or 120)[0]:
        os.kill(child, signal.SIGKILL)
    os.close(ended)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return {"code": code, "seconds": time.monotonic() - started}


if __name__ == "__main__":
    warm_up(sys.argv[1])
    for line in sys.stdin:
        print(json.dumps(run(json.loads(line))), flush=True)
