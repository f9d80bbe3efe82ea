"""Getting a repository's servers working: the plan, and carrying it out once it is agreed to."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable
from dataclasses import field, replace
from functools import partial

from authsync.accounts import drafts, folders, registry
from authsync.accounts.account import Account
from authsync.accounts.profile import Profile, ToolPolicy
from authsync.base import urls
from authsync.base.frozen import frozen
from authsync.base.secret import Secret, fill_slots
from authsync.base.text import plain
from authsync.configs import delivery, projects, sync
from authsync.configs.delivery import shared_name
from authsync.configs.outcome import Claim, Options, Outcome
from authsync.discovery import git, repositories
from authsync.discovery.entries import portable_url
from authsync.discovery.files import ConfigFile
from authsync.discovery.inventory import Sighting
from authsync.discovery.reading import KEY, Identity, Key
from authsync.discovery.repositories import TeamServer
from authsync.discovery.values import MissingError
from authsync.errors import AuthsyncError, FileError, UsageError
from authsync.flows import carry, connect, importing
from authsync.flows.attempts import Person
from authsync.flows.connect import Request
from authsync.flows.importing import Imported
from authsync.hosts import variables
from authsync.remote.oauth.settings import OAuthSettings
from authsync.state import files, formats, health, locks, repository
from authsync.state.table import Home
from authsync.tokens import stored
from authsync.tokens.credentials import Secrets


@frozen
class Wanted:
    name: str  # what the repository calls it
    url: str  # with a slot for each secret
    server: TeamServer | None = None
    entries: tuple[Sighting, ...] = ()  # if the MCP files list it, and not the manifest
    profile: str = ""
    has_profile: bool = False  # that one is there already
    problem: AuthsyncError | None = None
    blocked: ToolPolicy = field(default_factory=ToolPolicy)  # by some entry or editor there

    @property
    def identity(self) -> Identity | None:
        """What its entries send: those of the one that holds a key, or has a place for one."""
        found = [each.identity for each in self.entries]
        return max(found, key=lambda e: (len(e.all_secrets), bool(e.key)), default=None)

    @property
    def is_private(self) -> bool:
        """Whether only files that git ignores name it, so that it is not the team's."""
        paths = {each.file.path for each in self.entries}
        return bool(paths) and all(git.is_ignored(each, os.environ) for each in paths)

    @property
    def is_for_a_client(self) -> bool:
        """Whether the manifest has it sign in with a client's secret, and no person."""
        return self.server is not None and self.server.flow == "client-credentials"

    @property
    def wish(self) -> str:
        """The name for a new profile."""
        return drafts.usable_name(self.name, self.url)

    @property
    def endpoint(self) -> str:
        return fill_slots(self.url, self.identity.secrets) if self.identity else self.url


@frozen
class SetupPlan:
    folder: str
    servers: list[Wanted]
    fingerprint: str | None  # of the manifest, if there is one
    has_changed: bool  # since the person last agreed
    dropped: list[str]  # profiles that an earlier setup brought here, and that it no longer lists


def make_plan(home: Home, start: str) -> SetupPlan:
    folder = repository.project(folders.existing(start))
    path, fingerprint = os.path.join(folder, repository.MANIFEST), None
    if os.path.lexists(path):
        listed, fingerprint = repositories.load_manifest(path)
        wanted = [Wanted(name, each.url, each) for name, each in listed.servers.items()]
    else:
        wanted = _from_mcp_files(folder)
    agreed = repository.approvals(home).get(folder)
    has_changed = agreed is not None and agreed.get("manifest") != fingerprint
    servers = [_resolved(home, folder, each, wanted[:n]) for n, each in enumerate(wanted)]
    return SetupPlan(folder, servers, fingerprint, has_changed, _dropped(home, folder, wanted))


def _dropped(home: Home, folder: str, wanted: list[Wanted]) -> list[str]:
    listed = {urls.canonical(each.url) for each in wanted}
    return [
        name
        for name, profile in registry.readable(home)
        if folder in profile.dir_names
        and not (profile.is_everywhere or profile.is_local)
        and urls.canonical(profile.url) not in listed
    ]


def _from_mcp_files(folder: str) -> list[Wanted]:
    groups: dict[object, Wanted] = {}
    names: dict[tuple[str, str], list[str]] = {}  # in each file, for each URL
    found = repositories.remote_entries(folder)
    for written, entry in sorted(found, key=lambda each: bool(portable_url(each[1].content))):
        name, identity = plain(shared_name(entry.name), 64), entry.identity
        seen = names.setdefault((entry.file.path, urls.canonical(identity.url)), [])
        seen += [] if name in seen else [name]
        problem = _obstacle(written, entry)
        # Each editor's file writes the place for a key in its own way.
        settings = replace(identity, key=None, secrets={}, missing={}).fingerprint
        key: object = settings, seen.index(name), problem and problem.message
        if portable_url(entry.content):  # it says no more than the URL
            key = next((k for k, v in groups.items() if urls.same(v.url, identity.url)), key)
        server = None if problem else TeamServer(identity.url)
        wanted = groups.get(key) or Wanted(name, identity.url, server, problem=problem)
        groups[key] = replace(wanted, entries=(*wanted.entries, entry))
    if len(groups) > repositories.MAX_SERVERS:
        limit = f"over the limit of {repositories.MAX_SERVERS}"
        raise FileError(
            f"{folder} names {len(groups)} servers, {limit}.", "Is it the right folder?"
        )
    return list(groups.values())


def _obstacle(written_url: str, entry: Sighting) -> AuthsyncError | None:
    by_hand = "No variable is read for a repository. Give the value to `authsync authorize`."
    if variables.would_expand(urls.without(written_url, dict(urls.keys_in_query(written_url)))):
        return UsageError("its url holds a variable", by_hand)
    if isinstance(problem := entry.reading.obstacle, MissingError):
        return UsageError("a header or setting of it holds a variable", by_hand)
    return problem


def _resolved(home: Home, folder: str, wanted: Wanted, earlier: list[Wanted]) -> Wanted:
    """Find the profile that a server will use: one that is there, or the name of a new one."""
    if wanted.server is None:
        return wanted
    if wanted.entries and all(each.is_off for each in wanted.entries):
        return replace(wanted, problem=UsageError("it is switched off", "Switch it on to use it."))
    name, known = wanted.wish.lower(), {each.lower(): each for each in registry.names(home)}
    namesake = known.get(name)
    try:
        if any(urls.same(e.url, wanted.url) or e.wish.lower() == name for e in earlier):
            raise UsageError("The repository names that server twice.", "Remove one of the two.")
        if namesake and not urls.same(registry.load(home, namesake).url, wanted.url):
            raise UsageError(
                f"Your profile {namesake} is for another server, and keeps its token.",
                f"To make room, run `authsync rename {namesake} NEW`.",
            )
        repositories.preset_path(home, wanted.server)
        on_url = folders.candidates(home, wanted.endpoint, folder)
        fitting = [each for each in on_url if _fits(home, each, wanted.identity)]
        if len(fitting) > 1 and namesake not in fitting:
            raise folders.ambiguous(fitting, wanted.url)
    except AuthsyncError as error:
        return replace(wanted, problem=error)
    limits = (*repositories.denied_tools(folder, wanted.name), *(e.limits for e in wanted.entries))
    wanted = replace(wanted, blocked=carry.tightest(limits))
    if fitting:
        return replace(
            wanted, profile=max(fitting, key=lambda each: each == namesake), has_profile=True
        )
    numbered = (f"{wanted.wish}-{number}" for number in itertools.count(2))
    free = (e for e in itertools.chain([wanted.wish], numbered) if e.lower() not in known)
    return replace(wanted, profile=next(free))


def _fits(home: Home, name: str, found: Identity | None) -> bool:
    """Whether a profile sends what a repository's entry does. Its own key may fill a place."""
    if found is None:
        return True
    credentials = stored.find(home, name)
    key = found.key and found.key.secret.reveal() and found.key.secret.digest()
    has_other_key = bool(key and credentials and key not in credentials.token_ids)
    return carry.has_settings(registry.load(home, name), found) and not has_other_key


def _note_approval(home: Home, plan: SetupPlan) -> None:
    agreed = {
        "manifest": plan.fingerprint,
        "urls": [urls.canonical(each.url) for each in plan.servers if each.server],
    }
    with locks.hold(home, "profiles"):
        known = {"folders": repository.approvals(home) | {plan.folder: agreed}}
        files.write_state(formats.REPOSITORIES, home.repositories, known)


def note_nothing_listed(home: Home, plan: SetupPlan) -> None:
    """Stop the reminders that `setup` is due. There is no URL to agree to."""
    if plan.fingerprint or plan.folder in repository.approvals(home):
        _note_approval(home, plan)


def set_up(
    home: Home,
    plan: SetupPlan,
    person: Person,
    client_secrets: Callable[[Wanted], Secrets],
    *,
    write: bool,
) -> tuple[list[Imported], dict[str, list[str]]]:
    """Sign in where need be, and bind each server to the repository.

    With `write`, also write the entries that can be committed, and return what went wrong in
    each of those files.
    """
    _note_approval(home, plan)
    requests: dict[str, Request] = {}
    refused: dict[str, Imported] = {}
    claims: dict[tuple[str, str], Claim] = {}
    for wanted in plan.servers:
        claims |= carry.claims(wanted.entries, None if wanted.problem else wanted.profile)
        if wanted.server and not wanted.problem:
            try:
                request = _request(home, plan.folder, wanted, wanted.server, person)
                if (
                    wanted.is_for_a_client
                    and request.draft.account.oauth.flow == wanted.server.flow
                ):
                    request = replace(request, read_secrets=partial(client_secrets, wanted))
                requests[wanted.name] = request
            except AuthsyncError as error:
                refused[wanted.name] = Imported(wanted.name, wanted.url, "failed", str(error))
    options = Options(restore=True, claims=claims)
    # Those entries become the team's, and are not ours to take first.
    files_to_write = projects.files_to_share(plan.folder, os.environ) if write else []
    first = replace(options, skip=[each.path for each in files_to_write])
    done = connect.connect(home, list(requests.values()), person, first)
    shared = {}
    if write:  # only for servers that work: an entry may hold the only key to another
        working = [e for e in plan.servers if not e.problem and e.profile in done.connected]
        public = {each.name: each.endpoint for each in working if not each.is_private}
        shared = _share(home, files_to_write, public)
        done.configs = sync.run(home, done.connected, options)
    results = []
    for wanted in plan.servers:
        if wanted.problem:
            results.append(importing.skipped(wanted.name, wanted.url, wanted.problem))
        elif wanted.name in refused:
            results.append(refused[wanted.name])
        else:
            account = requests[wanted.name].draft.account
            where = _where(account, plan.folder, done.configs)
            results.append(importing.result_of(done, account, where))
    return results, shared


def _request(
    home: Home, folder: str, wanted: Wanted, server: TeamServer, person: Person
) -> Request:
    """Ask for a repository's server. Only a new profile takes its word on how to sign in."""
    entries = list(wanted.entries)

    def bind(profile: Profile) -> Profile:
        tools = profile.tools.tightened(server.policy)
        if wanted.has_profile:
            tools = carry.tightest([tools, *(each.reading.wrapper_limits for each in entries)])
            profile = replace(profile, also_everywhere=profile.is_everywhere)
        else:
            profile = carry.with_limits(profile, entries, wanted.blocked)
        names = profile.dir_names | {folder: wanted.name}  # which a rename of the profile leaves
        return replace(folders.bound(profile, [folder]), dir_names=names, tools=tools)

    identity = wanted.identity or _identity_in_manifest(server)
    if wanted.has_profile:
        draft = drafts.draft(home, wanted.profile, None, None)
    else:
        draft = drafts.draft(
            home, server.url, wanted.profile, repositories.preset_path(home, server)
        )
        draft = carry.with_identity(draft, identity)
    draft = replace(draft.changed(bind), takes_secrets=any(each.plaintext for each in entries))
    request = carry.request(draft, identity, has_profile=wanted.has_profile)
    asks_key = request.key is None and _takes_a_key(draft.account, identity, person)
    return replace(request, asks_for=(KEY,) if asks_key else ())


def _identity_in_manifest(server: TeamServer) -> Identity:
    oauth = OAuthSettings(flow=server.flow, client_id=server.client_id, scopes=server.scopes)
    if server.token_header is None:
        return Identity(server.url, oauth=oauth)
    key = Key(Secret(""), server.token_header)
    return Identity(server.url, key, oauth=oauth, missing={KEY: "each person has their own"})


def _takes_a_key(account: Account, identity: Identity, person: Person) -> bool:
    """With no one to ask, a Bearer token may still be had by signing in."""
    if earlier := stored.find(account.home, account.name):
        return health.takes_a_key(earlier.facts)
    return account.profile.needs_key or bool(identity.key and person.can_answer)


def _share(home: Home, chosen: list[ConfigFile], servers: dict[str, str]) -> dict[str, list[str]]:
    problems = {}
    with locks.hold(home, "configs"):
        for file in chosen if servers else []:
            try:
                problems[file.path] = projects.write_portable(home, file, servers)
            except FileError as error:
                problems[file.path] = [f"{error.message.rstrip('.')}. {error.fix.rstrip('.')}"]
    return problems


def _where(account: Account, folder: str, configs: Outcome) -> str:
    """Say which editors have a profile in the repository."""
    placed = configs.placed(account.name)
    hidden = {f.host.id for f, e in placed if not f.cached and any(projects.shadows(f, e, folder))}
    served = {file.host.id for file, _ in placed} - hidden
    has: list[str] = []
    lacks: list[str] = []
    for host in delivery.present_hosts(account):
        is_served = host.id in served or repositories.has_portable_entry(
            host, folder, account.endpoint
        )
        (has if is_served else lacks).append(host.name)
    said = f"here in {', '.join(has) or 'no editor'}."
    if lacks:
        said += f" Not in {', '.join(lacks)}: `authsync status {account.name}` says why."
    return said
