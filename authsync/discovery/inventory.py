"""Finding the servers that the editors already have. It reads files, and nothing else."""

from __future__ import annotations

import json
import os
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import quote

from authsync.accounts.profile import ToolPolicy
from authsync.base.frozen import frozen
from authsync.base.secret import Secret
from authsync.base.tables import Json
from authsync.discovery import entries, files, local, plaintext, plugin_caches, reading
from authsync.discovery.files import IN_FOLDER, ConfigFile, ServerTable, folder_of
from authsync.discovery.limits import EditorRules
from authsync.discovery.reading import Identity, Reading
from authsync.discovery.values import UnusableError
from authsync.edit import document
from authsync.errors import FileError
from authsync.hosts import definitions
from authsync.hosts.definitions import Host


@frozen
class Sighting:
    """One server's entry in one file."""

    file: ConfigFile
    entry: str
    content: Json = field(repr=False)
    reading: Reading
    is_off: bool
    denied: ToolPolicy  # by the editor's own rules on its name

    @property
    def name(self) -> str:
        return self.entry.partition(IN_FOLDER)[0]

    @property
    def folder(self) -> str | None:
        return folder_of(self.entry)

    @property
    def identity(self) -> Identity:
        return self.reading.identity

    @property
    def limits(self) -> ToolPolicy:
        """All that the user has switched off of its tools, by any means."""
        found = self.reading
        return found.own_limits.tightened(found.wrapper_limits).tightened(self.denied)

    @property
    def plaintext(self) -> set[Secret]:
        """Its secrets that stand in the file itself."""
        text = json.dumps(self.content, default=str)
        written = [
            (each, (json.dumps(each.reveal())[1:-1], quote(each.reveal(), safe="")))
            for each in self.identity.all_secrets
        ]
        read = {secret for secret, forms in written if any(each in text for each in forms)}
        # Of an entry that is not understood, the reading may have missed some.
        if self.reading.obstacle and len(seen := plaintext.secrets_in(self.content)) > len(read):
            return set(map(Secret, seen))
        return read


@dataclass
class Inventory:
    sightings: list[Sighting] = field(default_factory=list)
    names: dict[str, set[str]] = field(default_factory=dict)  # in each host's user configs
    unreadable: list[str] = field(default_factory=list)
    unreadable_hosts: set[str] = field(default_factory=set)
    other_secrets: int = 0  # in entries that were not read, such as a plugin's local server


def found_hosts(also: Container[str] = ()) -> list[Host]:
    """Return the editors on this machine. One that is unconfirmed counts only among `also`."""
    hosts = (each for each in definitions.all_hosts() if each.id in also or not each.unconfirmed)
    return [each for each in hosts if each.is_found(os.environ)]


def take(
    hosts: Iterable[Host], env: Mapping[str, str], ours: Container[tuple[str, str]]
) -> Inventory:
    """Read the hosts' configs, and the plugins that they load. `ours` are entries to leave out."""
    found = Inventory()
    for file in (each for host in hosts for each in _files(host, env)):
        try:
            content = files.read(file.path)
            data = document.parse(content.data if content else b"", file.syntax).data
        except FileError as error:
            _note_unreadable(found, file, error.message)
            continue
        servers, rules = ServerTable(file, data), EditorRules(file, data)
        table = servers.entries
        if servers.is_misshapen and not table:
            kind = "a list of servers" if file.host.config.is_array else "servers by name"
            _note_unreadable(found, file, f"`{file.host.config.servers}` does not hold {kind}")
        if file.cached and not (table and rules.is_plugin_loaded()):
            continue
        found.names.setdefault(file.host.id, set()).update(() if file.cached else table)
        for name, entry in table.items():
            if isinstance(entry, dict) and (file.path, name) not in ours:
                _add(found, file, name, entry, servers.outer.get(name, {}), rules)
    return found


def _note_unreadable(found: Inventory, file: ConfigFile, cause: str) -> None:
    if not file.cached:
        found.unreadable.append(f"{file.path}: {cause}")
        found.unreadable_hosts.add(file.host.id)


def user_files(host: Host, env: Mapping[str, str]) -> list[ConfigFile]:
    paths = (host.config_path(env), *host.more_paths(env), *host.merged_paths(env))
    return [ConfigFile(path, host, "user", env) for path in dict.fromkeys(paths)]


def _files(host: Host, env: Mapping[str, str]) -> Iterator[ConfigFile]:
    yield from user_files(host, env)
    for path in plugin_caches.cached_files(host, env):
        yield ConfigFile(path, host, "cached", env)


def _add(
    found: Inventory, file: ConfigFile, name: str, entry: Json, outer: Json, rules: EditorRules
) -> None:
    if entries.served_profile(entries.helper_of(entry, file.host.config), "headers"):
        return
    # A plugin is a vendor's, and gets to read no file of the user's.
    folder = None if file.cached else os.path.dirname(file.path)
    reader = reading.read if file.cached else local.read_any
    if read := reader(entry, file.host, file.env, folder):
        whole = (outer and reader(outer | entry, file.host, file.env, folder)) or read
        if whole != read:  # we rewrite only the inner table
            unknown = whole.unknown or (f"the keys beside {file.host.config.inner_key}",)
            read, entry = replace(whole, unknown=unknown), outer | entry
        # Where the editor ignores `disabled`, it still says what the person wants.
        is_off = not file.cached and (
            entry.get("disabled") is True or rules.is_off(name, outer | entry)
        )
        if problem := _blocked(name, entry, read.identity, rules):
            read, is_off = replace(read, problem=problem), True
        found.sightings.append(Sighting(file, name, entry, read, is_off, rules.denied_tools(name)))
    else:
        found.other_secrets += len(plaintext.secrets_in(entry))


def _blocked(name: str, entry: Json, found: Identity, rules: EditorRules) -> UnusableError | None:
    """Return how the editor's own lists would treat a bridge otherwise than this entry."""
    round_it = "A bridge would go round that."
    if not found.command:
        path = rules.url_blocker(found.url)
        return UnusableError(f"{path} blocks its URL", round_it) if path else None
    if path := rules.barring_file(name, entries.command_of(entry), None):
        return UnusableError(f"{path} blocks its command", round_it)
    if path := rules.barring_file(name, ["authsync"], None):
        return UnusableError(f"{path} admits its command, and no bridge", "It keeps working.")
    return None
