"""An editor's config file: reading it, and seeing its servers as one table of named entries."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from authsync.base.frozen import frozen
from authsync.base.tables import Json, as_list, as_table, dig
from authsync.edit import document
from authsync.edit.document import REMOVE, Document
from authsync.edit.errors import MAX_BYTES, EditError
from authsync.edit.values import KeyPath
from authsync.errors import FileError
from authsync.hosts.definitions import Host, Syntax
from authsync.system import disk

IN_FOLDER = " @ "  # joins the name of an entry that is for one folder, and that folder


@frozen
class Content:
    data: bytes = field(repr=False)
    mode: int


def read(path: str) -> Content | None:
    try:
        found = os.stat(path)
        if not stat.S_ISREG(found.st_mode):
            raise FileError(f"{path} is not a regular file.", "Move it out of the way.")
        if found.st_size > MAX_BYTES:
            raise FileError(f"{path} is over the limit of 64 MiB for a config.", "Trim it.")
        with disk.retry_while_in_use(lambda: open(path, "rb")) as file:
            return Content(file.read(), stat.S_IMODE(found.st_mode))
    except FileNotFoundError:
        return None
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.", "Check its owner.") from None


@dataclass
class ConfigFile:
    path: str
    host: Host
    scope: Literal["user", "folder", "cached"]
    env: Mapping[str, str]
    folder: str | None = None  # the project, if this is one of its files

    @property
    def cached(self) -> bool:
        return self.scope == "cached"

    @property
    def syntax(self) -> Syntax:
        return "jsonc" if self.cached else self.host.config.syntax


def folder_of(name: str) -> str | None:
    return name.partition(IN_FOLDER)[2] or None


def folder_key(folder: str) -> str:
    """Return a folder as hosts name it in their configs: with slashes, also on Windows."""
    return folder.replace(os.sep, "/")


class ServerTable:
    """Of two entries with one name the newer layout's is shown, unless the older `is_ours`."""

    def __init__(
        self, file: ConfigFile, data: Json, is_ours: Callable[[object], bool] = lambda _: False
    ) -> None:
        self._shape = shape = file.host.config
        self._data = data
        self.home: KeyPath = (shape.servers,)  # the table that new entries go into
        if file.cached:
            self.home = next(((key,) for key in ("mcpServers", "mcp_servers") if key in data), ())
        found = dig(data, self.home)
        self.entries: Json = dict(as_table(found))
        self.is_misshapen = not isinstance(found, (list if shape.is_array else dict) | None)
        self.twice: set[str] = set()
        self._elsewhere: dict[str, KeyPath] = {}
        self.outer: dict[str, Json] = {}  # the keys around an entry that has a table of its own
        self._has_folders = file.scope == "user" and shape.project_table is not None
        if shape.is_array:
            self._read_array(found)
        if shape.newer_servers and not file.cached:
            self._read_newer(tuple(shape.newer_servers.split(".")), is_ours)
        if self._has_folders:
            self._read_folders()
        for name, entry in self.entries.items():
            if shape.inner_key and isinstance(inner := dig(entry, [shape.inner_key]), dict):
                self.entries[name] = inner
                self.outer[name] = {k: v for k, v in entry.items() if k != shape.inner_key}

    def _read_array(self, items: object) -> None:
        self.entries = {}
        for item in as_list(items):
            if isinstance(name := dig(item, "name"), str):
                self.twice |= self.entries.keys() & {name}
                self.entries.setdefault(name, {k: v for k, v in item.items() if k != "name"})

    def _read_newer(self, home: KeyPath, is_ours: Callable[[object], bool]) -> None:
        newer = dig(self._data, home)
        if isinstance(newer, dict) and all(isinstance(each, dict) for each in newer.values()):
            older = {name: each for name, each in self.entries.items() if each is not newer}
            self.twice = older.keys() & newer.keys()
            shown = {k: v for k, v in older.items() if k not in newer or is_ours(v)}
            self._elsewhere = {name: (*self.home, name) for name in shown}
            self.home, self.entries = home, newer | shown

    def _read_folders(self) -> None:
        folders = self._data.get(str(self._shape.project_table))
        for folder, settings in as_table(folders).items():
            servers = dig(settings, [self._shape.servers])
            for name, entry in as_table(servers).items():
                self.entries[f"{name}{IN_FOLDER}{folder}"] = entry

    def path_of(self, name: str) -> KeyPath:
        own_name, _, folder = name.partition(IN_FOLDER)
        if folder and self._has_folders:
            return (str(self._shape.project_table), folder, self._shape.servers, own_name)
        return self._elsewhere.get(name, (*self.home, name))

    def changes(self, entries: Mapping[str, Json | None]) -> dict[KeyPath, Any]:
        """Return the changes to the file that set these entries. None removes one."""
        if not entries:
            return {}
        changes: dict[KeyPath, Any] = {(k,): v for k, v in self._shape.skeleton.items()}
        changes = {} if self._data else changes
        if self._shape.is_array:
            return changes | {self.home: self._array_with(dict(entries))}
        if dig(self._data, self.home, {}) is None and self._shape.syntax == "yaml":
            changes[self.home] = {}  # a key with nothing under it
        for name, entry in entries.items():
            inner = [str(self._shape.inner_key)] if entry and name in self.outer else []
            changes[*self.path_of(name), *inner] = REMOVE if entry is None else entry
        return changes

    def _array_with(self, entries: dict[str, Json | None]) -> list[Any]:
        old = dig(self._data, self.home)
        if not isinstance(old, list | None):
            raise EditError(f"`{self.home[0]}` is not a list", "Make it one, then try again.")
        items = []
        for item in old or ():
            if not (isinstance(name := dig(item, "name"), str) and name in entries):
                items.append(item)
            elif (entry := entries.pop(name)) is not None:
                items.append({"name": name, **entry})
        return items + [{"name": name, **each} for name, each in entries.items() if each]


def read_quietly(path: str, syntax: Syntax) -> Document | None:
    with suppress(FileError):
        if content := read(path):
            return document.parse(content.data, syntax)
    return None
