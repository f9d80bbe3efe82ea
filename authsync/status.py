"""The state that hooks may read: the status file, the names index, and who holds a lock.

None of it is secret, and nothing here is slow to import. `flows.report` writes the first two.
"""

from __future__ import annotations

import json
import os
import sys
import time

from authsync.errors import FileError
from authsync.paths import Home

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Json = dict[str, Any]
else:
    Json = dict

FORMAT = 1
SNAPSHOT_LIFETIME = 24 * 3600
INDEX_HEADER = f"authsync-names {FORMAT}"


def check_format(version: object, source: str) -> None:
    if type(version) is not int or version < 1:
        raise FileError(f"{source} has no valid `format` number.", f"It should be {FORMAT}.")
    if version > FORMAT:
        raise FileError(
            f"{source} has format {version}, from a newer authsync; this one reads {FORMAT}.",
            "Upgrade authsync. The file was left as it is.",
        )


class DamagedFileError(FileError):
    """A state file that no version of authsync could read."""

    def __init__(self, path: str, detail: str = "it is not what authsync writes.") -> None:
        super().__init__(f"{path} is damaged: {detail}", "Run `authsync diagnose --fix`.")
        self.path = path


def read_state(path: str) -> Json | None:
    """One of our JSON files, without its format number; None if it does not exist."""
    try:
        with open(path, "rb") as file:
            data = json.loads(file.read())
    except FileNotFoundError:
        return None
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.", "Check its owner.") from None
    except (ValueError, RecursionError):
        data = None
    if not isinstance(data, dict) or "format" not in data:
        raise DamagedFileError(path)
    check_format(data.pop("format"), path)
    return data


def read(home: Home) -> Json:
    """The status file. It is derived from the others, so a damaged one counts as empty."""
    try:
        found = read_state(home.status) or {}
    except DamagedFileError:
        found = {}
    for table in ("profiles", "sign_ins"):
        if not isinstance(found.get(table), dict):
            found[table] = {}
    return found


def waiting_sign_in(home: Home, known: Json, name: str) -> Json | None:
    """The code and link of a sign-in that a live process is waiting on."""
    attempt = known["sign_ins"].get(name)
    alive = (
        isinstance(attempt, dict) and "link" in attempt and is_locked(home.lock(f"{name}.sign-in"))
    )
    return attempt if alive else None


def approval_step(attempt: Json) -> str:
    code = f" and confirm the code {attempt['user_code']}" if attempt.get("user_code") else ""
    return f"open {attempt['link']}{code}"


def read_index(home: Home, name: str) -> str | None:
    try:
        with open(home.names_index(name), encoding="utf-8") as file:
            index = file.read()
    except (OSError, ValueError):
        return None
    return index if index.startswith(INDEX_HEADER + "\n") else None


def find_action(index: str, action: str) -> tuple[str, str] | None:
    """An action's effect (read, write or unknown) and the capability that it needs."""
    start = index.find(f"\n{action}\t")
    if start < 0 and "_" in action:  # a host may have turned other punctuation into this
        start = index.replace("-", "_").replace(".", "_").find(f"\n{action.replace('-', '_')}\t")
    if start < 0 or not action.isprintable():
        return None
    _, effect, requires = index[start + 1 : index.index("\n", start + 1)].split("\t")
    return effect, requires


def rotation_due(obtained_at: float, expires_at: float | None, now: float) -> bool:
    """Late, because some servers end the old token at once: the last fifth, at most 5 minutes."""
    if expires_at is None:
        return False
    clock_was_set_back = now < obtained_at - 60
    return clock_was_set_back or now >= rotation_time(obtained_at, expires_at)


def rotation_time(obtained_at: float, expires_at: float) -> float:
    return expires_at - min(300, (expires_at - obtained_at) / 5)


def is_locked(path: str) -> bool:
    """Whether some process holds this filelock, without the cost of importing filelock."""
    try:
        descriptor = os.open(path, os.O_RDWR)
    except OSError:
        return False
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
            msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return True
    finally:
        os.close(descriptor)
    return False


def claim(home: Home, what: str, *, seconds: float) -> bool:
    """True for the first of several processes that want to do the same thing at about one time.

    This only saves work: whatever must happen once is guarded by a real lock as well.
    """
    folder = home.file("claims")
    path = os.path.join(folder, what)
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    except FileExistsError:
        if abs(time.time() - os.stat(path).st_mtime) < seconds:
            return False
        os.utime(path)
    except OSError:
        return False
    return True


def claim_for(home: Home, subject: str, speaker: str, seconds: float) -> bool:
    """Whether `speaker` is the one that has `subject` for these few seconds."""
    import zlib

    folder = home.file("claims")
    path = os.path.join(folder, f"said-{zlib.crc32(subject.encode(errors='replace')):08x}")
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
        for entry in os.scandir(folder):
            if (
                entry.name.startswith("said-")
                and abs(time.time() - entry.stat().st_mtime) > seconds
            ):
                os.unlink(entry.path)
    except OSError:
        pass  # another hook is clearing up too
    try:
        # Appends are ordered, so all who race agree on whose line came first.
        with open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600), "r+b", 0) as file:
            file.write(line := f"{speaker}\n".encode(errors="replace"))
            file.seek(0)
            return file.read(len(line)) == line
    except OSError:
        return True
