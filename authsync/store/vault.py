"""Where a profile's refresh token and client secret live: the OS keyring, or a 0600 file.

There are two slots, used in turn, so the old value is whole until the new one is. A rotation
first reserves the next slot's file. That proves there is room, lets the new token be saved in a
single write, is the fallback if the keyring fails just then, and tells the next process that a
rotation was cut short. Callers hold the profile's credentials lock.
"""

from __future__ import annotations

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import replace
from typing import Literal, NamedTuple, Self

from authsync import status
from authsync.errors import FileError, StoreError
from authsync.model import records
from authsync.model.credentials import Credentials, Secrets, VaultRef
from authsync.model.environment import Environment
from authsync.paths import Home
from authsync.store import files
from authsync.store.os_keyring import Keyring

FELL_BACK = "The keyring failed, so the refresh token is in a 0600 file for now."

_ROOM = 32768
_BACKEND = "PYTHON_KEYRING_BACKEND"


class _Slot(NamedTuple):
    secrets: Secrets
    rotated: bool  # from the slot before it, and so of the same grant


class Vault:
    def __init__(
        self, home: Home, name: str, environment: Environment, *, may_prompt: bool = False
    ) -> None:
        self._home, self._name = home, name
        # The backend of the sign-in, whatever this shell says: many switch it off for pip's sake.
        env = {k: v for k, v in environment.keyring_variables().items() if k != _BACKEND}
        env |= {k: v for k, v in environment.keyring.items() if k == _BACKEND}
        self._keyring = Keyring(env, may_prompt=may_prompt)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._keyring.close()

    def blank_ref(self, store: Literal["keyring", "file"]) -> VaultRef:
        # The keyring is shared by every AUTHSYNC_HOME of this user.
        home_id = hashlib.sha256(os.fsencode(self._home.state)).hexdigest()[:8]
        return VaultRef(store, f"{self._name}@{home_id}", generation=0)

    def prove(self, ref: VaultRef) -> None:
        for generation in (0, 1):
            files.refuse_newer(self._home.secrets(self._name, generation))
        if ref.store == "keyring":
            self._keyring.prove(f"{ref.key}/check-{os.getpid()}")
        files.prove_room(self._home.file("secrets"), _ROOM)

    def read(self, ref: VaultRef) -> Secrets | None:
        """None means that the store is open and has nothing; a locked store raises."""
        slot = self._slot(ref)
        return slot.secrets if slot else None

    def latest(self, ref: VaultRef) -> tuple[VaultRef, Secrets | None]:
        """Like `read`, but finds a token that a rotation saved just before it was killed.

        Not that of a killed sign-in: it is of another grant, perhaps at another server.
        """
        following = _next(ref)
        slot = self._slot(following) if os.path.exists(self._path(following)) else None
        if slot and slot.rotated:
            return following, slot.secrets
        return ref, self.read(ref)

    def reserve(self, ref: VaultRef, *, prove: bool = True) -> VaultRef:
        following = _next(ref)
        if prove and ref.store == "keyring":
            self._keyring.prove(f"{ref.key}/check")
        files.write_private(self._path(following), b" " * _ROOM)  # JSON ignores the spaces
        return following

    def fill(
        self,
        reserved: VaultRef,
        secrets: Secrets,
        *,
        file_allowed: bool = True,
        rotated: bool = False,
    ) -> None:
        """Also gives back the room that is left over, for the credentials that are saved next."""
        about = {"generation": reserved.generation, "rotated": rotated}
        data, path = files.encode_state(about | records.dump(secrets)), self._path(reserved)
        if reserved.store == "keyring":
            try:
                self._keyring.write(_item(reserved), data.decode().strip())
            except StoreError:
                if not file_allowed:
                    self.release(reserved)
                    raise
            else:
                with suppress(OSError):
                    os.truncate(path, 0)
                return
        try:
            with open(path, "r+b") as file:
                file.write(data)
                file.truncate()
                os.fsync(file.fileno())
        except OSError:  # deleted meanwhile, or a disk that copies on write has filled up
            files.remove(path)
            files.write_private(path, data)

    def release(self, reserved: VaultRef) -> None:
        with suppress(FileError):  # one that stays only prompts another rotation
            files.remove(self._path(reserved))

    def drop_all_but(
        self, kept: VaultRef | None, old: VaultRef | None, *, strict: bool = False
    ) -> None:
        """Clear both slots, except that of `kept`. A failing keyring matters only if `strict`."""
        in_file = kept is not None and _is_filled(self._path(kept))
        for path in (self._home.secrets(self._name, generation) for generation in (0, 1)):
            if not (kept and in_file and path == self._path(kept)):
                files.remove(path)
        in_use = _item(kept) if kept and kept.store == "keyring" else None
        if in_use and in_file:
            return  # it has just failed, and would only make us wait again
        refs = [ref for ref in (old, kept) if ref and ref.store == "keyring"]
        items = {_item(each) for ref in refs for each in (ref, _next(ref))}
        with suppress(*(() if strict else (StoreError,))):
            for item in sorted(items):
                if item != in_use:
                    self._keyring.delete(item)

    def _path(self, ref: VaultRef) -> str:
        return self._home.secrets(self._name, ref.generation)

    def _slot(self, ref: VaultRef) -> _Slot | None:
        """A damaged slot counts as empty. One that is unreadable or newer raises."""
        found, path = None, self._path(ref)
        with suppress(status.DamagedFileError):
            found = _decode(status.read_state(path), ref)
        if found is None and ref.store == "keyring" and (text := self._keyring.read(_item(ref))):
            data = json.loads(text)  # its digest has shown it to be as we wrote it
            status.check_format(data.pop("format"), f"The keyring's item for {self._name}")
            found = _decode(data, ref)
        return found


def _decode(data: status.Json | None, ref: VaultRef) -> _Slot | None:
    if data is None or data.pop("generation", None) != ref.generation:
        return None
    rotated = data.pop("rotated", False) is True
    with suppress(FileError):
        return _Slot(records.build(Secrets, data, "The slot"), rotated)
    return None


def fell_back(home: Home, name: str, ref: VaultRef | None) -> bool:
    """Whether secrets that belong in the keyring are in a file, because it failed just then."""
    return bool(ref and ref.store == "keyring" and _is_filled(home.secrets(name, ref.generation)))


def is_mid_rotation(home: Home, name: str, held: Credentials) -> bool:
    """Whether a rotation is under way or was cut short. Either may have ended the access token."""
    ref = held.vault if held.refreshable else None
    return ref is not None and os.path.exists(home.secrets(name, ref.generation + 1))


def _is_filled(path: str) -> bool:
    with suppress(FileNotFoundError), open(path, "rb") as file:
        return file.read(1) == b"{"
    return False


def _next(ref: VaultRef) -> VaultRef:
    return replace(ref, generation=ref.generation + 1)


def _item(ref: VaultRef) -> str:
    return f"{ref.key}/{'ab'[ref.generation % 2]}"
