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
from typing import Literal, Self

from authsync import status
from authsync.errors import StoreError
from authsync.model import records
from authsync.model.credentials import Secrets, VaultRef
from authsync.model.environment import Environment
from authsync.paths import Home
from authsync.store import files
from authsync.store.os_keyring import Keyring

_ROOM = b" " * 32768  # JSON ignores the spaces


class Vault:
    def __init__(
        self, home: Home, name: str, environment: Environment, *, may_prompt: bool = False
    ) -> None:
        self._home, self._name = home, name
        self._keyring = Keyring(environment.keyring_variables(), may_prompt=may_prompt)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._keyring.close()

    def blank_ref(self, store: Literal["keyring", "file"]) -> VaultRef:
        # The keyring is shared by every AUTHSYNC_HOME of this user.
        home_id = hashlib.sha256(os.fsencode(self._home.state)).hexdigest()[:8]
        return VaultRef(store, f"{self._name}@{home_id}", generation=0)

    def prove(self, ref: VaultRef) -> None:
        if ref.store == "keyring":
            self._keyring.prove(f"{ref.key}/check-{os.getpid()}")
        check = self._home.file("secrets", f"{self._name}.check-{os.getpid()}")
        files.write_private(check, _ROOM)
        files.remove(check)

    def read(self, ref: VaultRef) -> Secrets | None:
        """None means that the store is open and has nothing; a locked store raises."""
        found = None
        with suppress(FileNotFoundError), open(self._path(ref), encoding="utf-8") as file:
            found = self._decode(file.read(), ref)
        if found is None and ref.store == "keyring":
            found = self._decode(self._keyring.read(_item(ref)), ref)
        return found

    def latest(self, ref: VaultRef) -> tuple[VaultRef, Secrets | None]:
        """Like `read`, but finds a token that a rotation saved just before it was killed."""
        following = _next(ref)
        if os.path.exists(self._path(following)) and (rescued := self.read(following)):
            return following, rescued
        return ref, self.read(ref)

    def reserve(self, ref: VaultRef, *, prove: bool = True) -> VaultRef:
        following = _next(ref)
        if prove and ref.store == "keyring":
            self._keyring.prove(f"{ref.key}/check")
        files.write_private(self._path(following), _ROOM)
        return following

    def fill(self, reserved: VaultRef, secrets: Secrets, *, file_allowed: bool = True) -> None:
        data = files.encode_state({"generation": reserved.generation, **records.dump(secrets)})
        if reserved.store == "keyring":
            try:
                self._keyring.write(_item(reserved), data.decode().strip())
                return
            except StoreError:
                if not file_allowed:
                    raise
        with open(self._path(reserved), "r+b", buffering=0) as file:
            file.write(data)
            os.fsync(file.fileno())

    def release(self, reserved: VaultRef) -> None:
        files.remove(self._path(reserved))

    def drop_all_but(
        self, kept: VaultRef | None, old: VaultRef | None, *, strict: bool = False
    ) -> None:
        """Clear both slots, except that of `kept`. A failing keyring matters only if `strict`."""
        for generation in (0, 1):
            is_kept = kept is not None and kept.generation % 2 == generation
            if not (kept and is_kept and _is_filled(self._path(kept))):
                files.remove(self._home.secrets(self._name, generation))
        if old is None or old.store != "keyring":
            return
        in_use = _item(kept) if kept and kept.store == "keyring" else None
        if kept and in_use and _is_filled(self._path(kept)):
            return  # it has just failed, and would only make us wait again
        with suppress(*(() if strict else (StoreError,))):
            for item in {_item(old), _item(_next(old))} - {in_use}:
                self._keyring.delete(str(item))

    def _path(self, ref: VaultRef) -> str:
        return self._home.secrets(self._name, ref.generation)

    def _decode(self, text: str | None, ref: VaultRef) -> Secrets | None:
        try:
            data = json.loads(text or "")
        except ValueError:
            return None
        if not isinstance(data, dict):
            return None
        source = f"The stored secret of {self._name}"
        status.check_format(data.pop("format", None), source)
        if data.pop("generation", None) != ref.generation:
            return None
        return records.build(Secrets, data, source, f"Run `authsync authorize {self._name}`.")


def fell_back(home: Home, name: str, ref: VaultRef | None) -> bool:
    """Whether secrets that belong in the keyring are in a file, because it failed just then."""
    return bool(ref and ref.store == "keyring" and _is_filled(home.secrets(name, ref.generation)))


def _is_filled(path: str) -> bool:
    with suppress(FileNotFoundError), open(path, "rb") as file:
        return file.read(1) == b"{"
    return False


def _next(ref: VaultRef) -> VaultRef:
    return replace(ref, generation=ref.generation + 1)


def _item(ref: VaultRef) -> str:
    return f"{ref.key}/{'ab'[ref.generation % 2]}"
