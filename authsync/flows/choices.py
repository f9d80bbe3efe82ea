"""From what a person typed to a profile: its name, its preset, and the choices to remember."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from authsync import presets
from authsync.errors import AuthsyncError, UsageError
from authsync.flows import account as accounts
from authsync.flows.account import Account
from authsync.flows.sync import reading, sites
from authsync.hosts import catalog
from authsync.model import urls
from authsync.model.environment import Environment
from authsync.model.preset import Preset
from authsync.model.profile import Profile
from authsync.paths import Home, check_name, is_name
from authsync.store import files, locks, profiles
from authsync.text import plain


@dataclass(frozen=True)
class Draft:
    """An account that is not saved yet, and the file that its preset came from."""

    account: Account
    preset_source: str | None = None


def draft(home: Home, target: str | None, name: str | None, preset: str | None) -> Draft:
    known = dict(_readable_profiles(home))
    if target and is_name(target) and not os.path.exists(home.profile(target)):
        if preset is not None or target not in presets.built_in() | presets.installed():
            profiles.require(home, target)
        target, preset = None, target
    source = presets.locate(preset) if preset else None
    loaded = presets.load(source) if source else None
    model = profiles.load(home, target) if target and is_name(target) else None
    if model:
        url, name = model.url, name or target
    elif not target and name in known:
        url = known[name].url
    elif given := target or (loaded and loaded.url):
        url = urls.server_url(given)
    else:
        raise UsageError("No server was named.", "Run `authsync authorize URL`.")
    name = check_name(name) if name is not None else _default_name(url, loaded, known)
    for path in (home.environment, home.snapshot):  # before anyone is asked to approve
        files.refuse_newer(path(name))
    profile = _existing(home, name, url)
    if profile is None and model and target:
        return _second_account(home, name, target, model, source)
    profile = profile or _new(url, known)
    return _with_preset(home, name, profile, source)


def _second_account(home: Home, name: str, first: str, model: Profile, source: str | None) -> Draft:
    """It needs all that the first needed to reach the server, and none of its own choices."""
    profile = Profile(
        model.url, model.preset, cache_copies=False, ca_file=model.ca_file, oauth=model.oauth
    )
    if source is None and model.preset and os.path.exists(copy := home.preset_copy(first)):
        account = Account(home, name, profile, presets.load(copy), Environment.capture())
        return Draft(account, copy)
    return _with_preset(home, name, profile, source)


def _with_preset(home: Home, name: str, profile: Profile, source: str | None) -> Draft:
    if source:
        loaded = presets.load(source)
        built_in = source in presets.built_in().values()
        profile = replace(profile, preset=loaded.name if built_in else source)
    else:
        loaded = profiles.load_preset(home, name, profile)
    return Draft(Account(home, name, profile, loaded, Environment.capture()), source)


def _readable_profiles(home: Home) -> Iterator[tuple[str, Profile]]:
    for name in profiles.names(home):
        with suppress(AuthsyncError):
            yield name, profiles.load(home, name)


def _default_name(url: str, preset: Preset | None, known: dict[str, Profile]) -> str:
    name = preset.name if preset else presets.built_in_for(url) or urls.default_name(url)
    on_url = [each for each, profile in known.items() if urls.same(profile.url, url)]
    if len(on_url) > 1 and name not in on_url:
        raise UsageError(f"{', '.join(on_url)} are all on that URL.", "Choose one with `--name`.")
    if on_url:
        return name if name in on_url else on_url[0]
    suffixes = ["", *([f"-{urlsplit(url).port}"] if urlsplit(url).port else [])]
    suffixes += [f"-{number}" for number in range(2, len(known) + 3)]
    return next(name + each for each in suffixes if name + each not in known)


def _existing(home: Home, name: str, url: str) -> Profile | None:
    if not os.path.exists(home.profile(name)):
        # macOS and Windows would give two names that differ only in case the same files.
        if twin := next((e for e in profiles.names(home) if e.lower() == name.lower()), None):
            raise UsageError(f"There is already a profile {twin}.", "Choose another `--name`.")
        return None
    profile = profiles.load(home, name)
    if not urls.same(profile.url, url):
        raise UsageError(
            f"The profile {name} is for another server, {plain(profile.url)}.",
            f"Choose another `--name`, or run `authsync logout {name}` first.",
        )
    return profile


def _new(url: str, known: dict[str, Profile]) -> Profile:
    is_first = not any(urls.same(profile.url, url) for profile in known.values())
    return Profile(url, preset=presets.built_in_for(url), cache_copies=is_first)


def remember(home: Home, name: str, profile: Profile) -> list[str]:
    """Save a profile. Returns those that it took the cached copies from: only one may own them."""
    dispossessed = []
    with locks.held(home, "profiles"):
        for other, theirs in _readable_profiles(home) if profile.cache_copies else ():
            if other != name and theirs.cache_copies and urls.same(theirs.url, profile.url):
                profiles.save(home, other, replace(theirs, cache_copies=False))
                dispossessed.append(other)
        profiles.save(home, name, profile)
    return dispossessed


def suggestions(home: Home) -> dict[str, str]:
    """What `authorize` could be given, and why: profiles signed out, and the editors' servers."""
    found, known_urls = {}, set()
    for name, profile in _readable_profiles(home):
        known_urls.add(urls.canonical(profile.url))
        try:
            accounts.load(home, name).signed_in()
        except AuthsyncError:
            found[name] = "needs sign-in"
    for host in catalog.everyone():
        parsed = sites.read_quietly(host.config_path(os.environ), host.config.syntax)
        servers = parsed.data.get(host.config.servers) if parsed else None
        for entry in servers.values() if isinstance(servers, dict) else ():
            url = reading.url_of(entry, host.config) if isinstance(entry, dict) else None
            if url and _can_be_offered(url) and urls.canonical(url) not in known_urls:
                known_urls.add(urls.canonical(url))
                found[url] = f"in {host.name}"
    return found


def _can_be_offered(url: str) -> bool:
    """Not with a placeholder, nor with a query, which often holds a key that must not be shown."""
    return not set("?${") & set(url) and not urls.problem(url)
