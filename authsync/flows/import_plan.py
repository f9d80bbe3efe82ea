"""What `import` would do: which entries become which profile. It makes no network call."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from authsync.accounts import account as accounts
from authsync.accounts import drafts, registry
from authsync.accounts.drafts import Draft
from authsync.accounts.profile import Profile, ToolPolicy, shown_target
from authsync.base import urls
from authsync.base.text import did_you_mean, plain
from authsync.configs import delivery, ledger
from authsync.discovery.files import folder_key, folder_of
from authsync.discovery.inventory import Inventory, Sighting
from authsync.discovery.reading import KEY, Identity
from authsync.errors import AuthsyncError, FileError, UsageError
from authsync.flows import carry, keys
from authsync.flows.keys import NewKey
from authsync.hosts.definitions import Host
from authsync.state import repository
from authsync.state.table import Home
from authsync.tokens import stored


@dataclass
class Planned:
    """The entries that become one profile. It has a `draft`, or else a `problem`."""

    sightings: list[Sighting]
    name: str = ""
    has_profile: bool = False
    draft: Draft | None = None
    problem: AuthsyncError | None = None  # its message continues a sentence

    @property
    def identity(self) -> Identity:
        return self.sightings[0].identity

    @property
    def url(self) -> str:
        return self.identity.url

    @property
    def target(self) -> str:
        """Its URL or command, for a message."""
        return shown_target(self.url, self.identity.command)

    @property
    def hosts(self) -> list[Host]:
        return list({each.file.host.id: each.file.host for each in self.sightings}.values())

    @property
    def names(self) -> list[str]:
        """The profile names that its entries suggest."""
        return list(dict.fromkeys(drafts.usable_name(e.name, self.url) for e in self.sightings))

    @property
    def is_in_folders(self) -> bool:
        return all(each.folder for each in self.sightings)

    @cached_property
    def added_to(self) -> list[Host]:
        """The editors that will get it, and do not have it now."""
        if self.draft is None or self.has_profile:
            return []
        account = self.draft.account
        without = {*(each.id for each in self.hosts), *account.profile.no_new_entry}
        return [each for each in delivery.present_hosts(account) if each.id not in without]


@dataclass
class Plan:
    servers: list[Planned]
    inventory: Inventory
    new_keys: list[NewKey] = field(default_factory=list)
    unfinished: list[Draft] = field(default_factory=list)  # by a run that was cut short

    @property
    def has_work(self) -> bool:
        return bool(self.new_keys or self.unfinished) or any(each.draft for each in self.servers)

    @property
    def plaintext_before(self) -> int:
        read = sum(len(each.plaintext) for each in self.inventory.sightings)
        return read + self.inventory.other_secrets

    @property
    def plaintext_after(self) -> int:
        taken = (seen for each in self.servers if each.draft for seen in each.sightings)
        return self.plaintext_before - sum(len(each.plaintext) for each in taken)


def make(
    home: Home,
    names: Collection[str] = (),
    hosts: Collection[str] = (),
    *,
    spread: bool = True,
    can_ask: bool = False,
) -> Plan:
    """Plan for the servers with these names and hosts. With `can_ask`, a key may be missing."""
    found = carry.users_entries(home, hosts)
    servers = [each for each in _grouped(found.sightings) if _is_wanted(each, names)]
    _match_profiles(home, [each for each in servers if not each.problem])
    _name(home, servers)
    for each in servers:
        try:
            if each.identity.missing and not (can_ask or each.has_profile or each.problem):
                raise _missing(each)
            each.draft = None if each.problem else _draft(home, each, servers, found, spread=spread)
        except AuthsyncError as error:
            each.problem = error
    chosen = [e for e in servers if not hosts or any(host.id in hosts for host in e.hosts)]
    profiles = [each for each in registry.names(home) if not names or each in names]
    plan = Plan(_chosen(home, chosen, names, found), found, keys.find_new(home, profiles))
    planned = {*(each.name for each in plan.servers), *(e.account.name for e in plan.new_keys)}
    unfinished = (e for e in ledger.load(home).unfinished() if e in profiles and e not in planned)
    return replace(plan, unfinished=[drafts.draft(home, each, None, None) for each in unfinished])


def _is_wanted(planned: Planned, names: Collection[str]) -> bool:
    """A local server is taken over for the secret in its entry, or else only by name."""
    if not planned.identity.command or any(each.plaintext for each in planned.sightings):
        return True
    return any(each in names for each in (*planned.names, *(e.name for e in planned.sightings)))


def _missing(planned: Planned) -> UsageError:
    command = f"authsync import {planned.name}"
    return UsageError(
        next(iter(planned.identity.missing.values())),
        f"Run `{command}` in a terminal, or pipe the key into `{command} --yes --token-stdin`.",
    )


def _split(
    sightings: Iterable[Sighting], key: Callable[[Sighting], object]
) -> list[list[Sighting]]:
    groups: dict[object, list[Sighting]] = {}
    for each in sightings:
        groups.setdefault(key(each), []).append(each)
    return list(groups.values())


def _grouped(sightings: list[Sighting]) -> list[Planned]:
    """Put together the entries that are one account on one server. The user's own come first."""
    ordered = sorted(sightings, key=lambda each: (each.file.cached, bool(each.folder)))
    by_url = _split(ordered, lambda each: each.identity.target)
    usable, left = [], []
    for same_url in by_url:
        for each in same_url:
            if problem := _obstacle(each, same_url):
                left.append(Planned([each], problem=problem))
            else:
                usable.append(each)
    groups = _split(usable, lambda each: each.identity.fingerprint)
    # Where one identity cannot be one profile, the names say which entries belong together.
    for key in (lambda e: e.name, lambda e: e.reading.wrapper_limits):
        groups = [e for group in groups for e in ([group] if _agree(group) else _split(group, key))]
    return [*map(Planned, groups), *left]


def _obstacle(entry: Sighting, same_url: list[Sighting]) -> AuthsyncError | None:
    if entry.reading.obstacle:
        return entry.reading.obstacle
    if entry.identity.command and entry.is_off:
        return UsageError("it is switched off, so it is not run", "Switch it on, or remove it.")
    if entry.folder and folder_key(repository.main_root(entry.folder)) != entry.folder:
        return UsageError(
            f"{entry.file.host.name} no longer reads the entries of that folder", "Remove it."
        )
    # One profile fills all the cached copies of a URL.
    copies = [each for each in same_url if each.file.cached] if entry.file.cached else []
    if len({(each.identity.fingerprint, each.reading.obstacle is None) for each in copies}) > 1:
        return UsageError("two plugins reach that URL in different ways", "Disable one of them.")
    return None


def _agree(group: list[Sighting]) -> bool:
    """Whether no file has two of these entries, and no host has two wrappers' limits."""
    own = [each for each in group if not each.file.cached]
    limits = {(each.file.host.id, each.reading.wrapper_limits) for each in own}
    places = {(each.file.path, each.folder) for each in own}
    return len(places) == len(own) and len(limits) == len({host for host, _ in limits})


def _match_profiles(home: Home, servers: list[Planned]) -> None:
    """Give each group the profile that it has already, as after a run that was cut short."""
    free = dict(registry.readable(home))
    places: dict[str, set[tuple[str, str | None]]] = {}
    adopters = set()
    for path, file in ledger.load(home).files.items():
        for each in file.placements:
            places.setdefault(each.profile, set()).add((path, folder_of(each.entry)))
            adopters |= set() if each.created else {each.profile}

    def is_namesake(planned: Planned, name: str) -> bool:
        return name in planned.names and _has_credential(home, name, planned.identity)

    def is_same_account(planned: Planned, name: str) -> bool:
        own = {(e.file.path, e.folder) for e in planned.sightings if not e.file.cached}
        is_second = bool(own & places.get(name, set()))  # two names in one file are two accounts
        return not is_second and _has_credential(home, name, planned.identity)

    def has_new_key(planned: Planned, name: str) -> bool:
        credentials = stored.find(home, name)
        is_unfinished = credentials and credentials.is_imported and name not in adopters
        return name in planned.names and bool(is_unfinished and planned.identity.all_secrets)

    for rule in (is_namesake, is_same_account, has_new_key):
        for planned in (each for each in servers if not each.name):
            fitting = (name for name, profile in free.items() if _fits(profile, planned))
            if name := next((each for each in fitting if rule(planned, each)), None):
                del free[name]
                planned.name = name
                planned.has_profile = rule is not has_new_key and bool(stored.find(home, name))


def _fits(profile: Profile, planned: Planned) -> bool:
    """Whether a profile sends what the entries send, credentials apart, and reaches as far."""
    found = planned.identity
    return (
        urls.same(profile.url, found.url)
        and (profile.command, profile.env, profile.cwd) == (found.command, found.env, found.cwd)
        and len(profile.headers) == len(found.headers)
        and carry.has_settings(profile, found)
        and (profile.is_everywhere or planned.is_in_folders)
    )


def _has_credential(home: Home, name: str, found: Identity) -> bool:
    """Whether the profile has the entry's credential, or has none at all."""
    credentials = stored.find(home, name)
    if credentials is None:
        return True
    secrets = accounts.load_secrets(home, name) if found.secrets else {}
    if any(secrets.get(k) != v for k, v in found.secrets.items() if k not in found.missing):
        return False
    has_key = credentials.kind == "static" and not credentials.grant
    if found.key is None:
        return not has_key
    if KEY in found.missing:
        return has_key
    # A token that was issued to us is no key of the user's, though a killed run has left it.
    return found.key.secret.digest() in (credentials.token_id, *credentials.issued_ids)


def _name(home: Home, servers: list[Planned]) -> None:
    """Name each new profile as one of its entries, or else with a number."""
    taken = {each.lower() for each in registry.names(home)}
    for planned in (each for each in servers if not (each.name or each.problem)):
        if name := next((each for each in planned.names if each.lower() not in taken), None):
            planned.name = name
            taken.add(name.lower())
    for planned in (each for each in servers if not each.name):
        numbered = (f"{planned.names[0]}-{number}" for number in itertools.count(2))
        wishes = itertools.chain(planned.names, numbered)
        in_use = {each.name.lower() for each in servers} if planned.problem else taken
        planned.name = next(each for each in wishes if each.lower() not in in_use)
        taken.add(planned.name.lower())


def _draft(
    home: Home, planned: Planned, servers: list[Planned], found: Inventory, *, spread: bool
) -> Draft:
    identity = planned.identity
    if identity.command:
        draft = drafts.local(home, planned.name, identity.command)
    else:
        draft = drafts.draft(home, planned.url, planned.name, None)
    if planned.name in registry.names(home):
        return _joining(carry.with_secrets(draft, planned.identity), planned)
    same_url = [each for each in servers if each.identity.target == identity.target]
    others = [seen for each in same_url if each is not planned for seen in each.sightings]
    entries, own = planned.sightings, tuple(each.id for each in planned.hosts)
    blocked = carry.tightest(each.limits for each in (*entries, *others))
    spreads = (
        spread
        and not identity.command  # a command never spreads unasked
        and any(not (each.file.cached or each.folder) for each in entries)
        and not any(each.is_off for each in (*entries, *others))
        and "*" not in blocked.deny
    )
    names = {planned.name, *(each.name for each in entries)}
    crowded = {host for host, used in found.names.items() if used & names}
    crowded.update(own, (each.file.host.id for each in others))
    crowded.difference_update(each.file.host.id for each in entries if not each.file.cached)
    with_copies = [e for e in same_url if any(seen.file.cached for seen in e.sightings)]
    owns_copies = (with_copies or same_url)[0] is planned

    def reach(profile: Profile) -> Profile:
        profile = carry.with_folders(profile, entries) if planned.is_in_folders else profile
        return replace(
            carry.with_limits(profile, entries, blocked),
            cache_copies=owns_copies and (profile.cache_copies or bool(with_copies)),
            hosts=None if spreads else own,
            include=tuple(each.id for each in planned.hosts if each.is_opt_in),
            no_new_entry=tuple(sorted(crowded if spreads else crowded.intersection(own))),
        )

    return carry.with_identity(draft, planned.identity).changed(reach)


def _joining(draft: Draft, planned: Planned) -> Draft:
    """Draft a profile that is there already, for it to take these entries as well."""
    profile, name, entries = draft.account.profile, planned.name, planned.sightings
    if profile.disabled:
        raise UsageError("its profile is disabled", f"Run `authsync enable {name}` first.")
    if host := next((each for each in planned.hosts if each.id in profile.exclude), None):
        fix = f"To change that, run `authsync sync {name} --host {host.id}`."
        raise UsageError(f"its profile is kept out of {host.name}", fix)
    wanted = {each.id for each in delivery.hosts_of(draft.account)}
    added = [each.id for each in planned.hosts if each.id not in wanted]
    only_plugins = set(added).difference(e.file.host.id for e in entries if not e.file.cached)

    def join(profile: Profile) -> Profile:
        profile = profile if profile.is_everywhere else carry.with_folders(profile, entries)
        return replace(
            carry.with_limits(profile, entries, ToolPolicy()),
            include=(*profile.include, *added),
            no_new_entry=(*profile.no_new_entry, *sorted(only_plugins)),
            cache_copies=profile.cache_copies or any(each.file.cached for each in entries),
        )

    return draft.changed(join)


def _chosen(
    home: Home, servers: list[Planned], names: Collection[str], found: Inventory
) -> list[Planned]:
    def names_of(planned: Planned) -> set[str]:
        return {planned.name, *(each.name for each in planned.sightings)}

    known = {name for each in servers for name in names_of(each)}
    for name in set(names).difference(known, registry.names(home)):
        if found.unreadable:
            cause = f"No config that could be read has a server named {plain(name)}."
            raise FileError(cause, f"Correct {found.unreadable[0].rstrip('.')}.")
        fix = did_you_mean(name, known) or "`authsync import --dry-run` lists them."
        raise UsageError(f"No editor has a server named {plain(name)}.", fix)
    return [each for each in servers if not names or names_of(each).intersection(names)]
