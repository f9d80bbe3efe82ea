"""How authsync names itself in a command, and starts itself in the background."""

from __future__ import annotations

import os
import sys

from authsync import status
from authsync.paths import Home


def program() -> list[str]:
    """The absolute command for this install, which needs no PATH."""
    script = "authsync.exe" if sys.platform == "win32" else "authsync"
    beside = os.path.join(os.path.dirname(sys.executable), script)
    if os.access(beside, os.X_OK):
        return [beside]
    # -P: editors start us inside a project, whose files must not stand in for our modules.
    return [sys.executable, "-P", "-m", "authsync"]


def command(home: Home, *arguments: str) -> list[str]:
    return [*program(), *arguments, *home.arguments()]


def quoted(words: list[str]) -> str:
    """A command as one string for the platform's shell."""
    if sys.platform == "win32":
        return " ".join(f'"{word}"' for word in words)
    import shlex

    return shlex.join(words)


def is_throwaway_install() -> bool:
    """Whether uvx or `pipx run` made this environment, and will delete it."""
    parts = sys.prefix.replace("\\", "/").lower().split("/")
    cached = any(part.strip(".") in ("cache", "caches") for part in parts)
    return any(part.startswith("archive-v") for part in parts) or (cached and "pipx" in parts)


def detach(home: Home, *arguments: str) -> None:
    """Start authsync so that it outlives us and holds none of our pipes."""
    words = command(home, *arguments)
    if sys.platform == "win32":
        import subprocess

        quiet = subprocess.DEVNULL
        flags = subprocess.DETACHED_PROCESS | subprocess.CREATE_NEW_PROCESS_GROUP
        # Editors put hooks in a job that dies with them; not every job lets a child leave.
        for extra in (subprocess.CREATE_BREAKAWAY_FROM_JOB, 0):
            try:
                subprocess.Popen(
                    words, stdin=quiet, stdout=quiet, stderr=quiet, creationflags=flags | extra
                )
                return
            except PermissionError:
                continue
    else:
        # The shell exits at once, so a long-lived caller is left no zombie. Unlike subprocess,
        # posix_spawn needs no import, but it leaves inherited descriptors for us to close.
        quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1, 2)]
        _stop_inheritance()
        words = ["/bin/sh", "-c", 'cd / && exec "$@" &', "sh", *words]
        try:
            child = os.posix_spawn(words[0], words, os.environ, file_actions=quiet, setsid=True)
        except NotImplementedError:  # in a Python that was built for an old glibc, such as conda's
            script = "import os, sys; os.setsid(); os.execv(sys.argv[1], sys.argv[1:])"
            words = [sys.executable, "-I", "-S", "-c", script, *words]
            child = os.posix_spawn(words[0], words, os.environ, file_actions=quiet)
        os.waitpid(child, 0)


def _stop_inheritance() -> None:
    try:
        descriptors = [int(each) for each in os.listdir("/dev/fd")]
    except OSError:
        return
    for descriptor in descriptors:
        try:
            if descriptor > 2:
                os.set_inheritable(descriptor, False)
        except OSError:
            continue  # the listing's own descriptor, closed by now


def daemon_allowed() -> bool:
    return os.environ.get("AUTHSYNC_NO_DAEMON", "") in ("", "0")


def revive_daemon(home: Home, known: status.Json | None = None) -> bool:
    """Start the daemon if a profile wants it and it is not running. Says whether it runs now."""
    if status.is_locked(home.lock("daemon")):
        return True
    profiles = (known or status.read(home))["profiles"].values()
    if not daemon_allowed() or not any(profile.get("daemon") for profile in profiles):
        return False
    if status.claim(home, "daemon-start", seconds=3):
        detach(home, "daemon", "run", "--quiet")
    return True
