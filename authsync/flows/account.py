"""A profile together with its preset and recorded environment: what every flow starts from."""

from __future__ import annotations

import re
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass

from authsync.errors import FileError, SignInNeededError
from authsync.model import records, urls
from authsync.model.credentials import Credentials
from authsync.model.environment import Environment, Network
from authsync.model.preset import Preset
from authsync.model.profile import Profile
from authsync.model.secret import Secret
from authsync.model.settings import HookSettings, OAuthSettings, Probe
from authsync.paths import Home
from authsync.status import DamagedFileError
from authsync.store import files, locks, profiles
from authsync.text import plain


@dataclass(frozen=True)
class Account:
    home: Home
    name: str
    profile: Profile
    preset: Preset
    environment: Environment

    @property
    def url(self) -> str:
        return self.profile.url

    @property
    def oauth(self) -> OAuthSettings:
        return records.overlay(self.preset.oauth, self.profile.oauth)

    @property
    def hooks(self) -> HookSettings:
        return records.overlay(self.preset.hooks, self.profile.hooks)

    @property
    def probe(self) -> Probe | None:
        return self.profile.probe or self.preset.probe

    @property
    def network(self) -> Network:
        return Network(self.environment.network_variables(), self.profile.ca_file)

    @property
    def project(self) -> str | None:
        """The pinned project, unless it is one that must never be sent."""
        pinned = self.profile.project
        return pinned if pinned and self.is_project(pinned) else None

    def is_project(self, project: str) -> bool:
        rules = self.preset.project
        if rules is None or project in rules.never:
            return False
        return (
            project.isascii()
            and project.isprintable()
            and bool(re.fullmatch(rules.pattern, project))
        )

    def plain_headers(self) -> dict[str, str]:
        headers = self.preset.headers | self.profile.headers
        if self.preset.project and self.project:
            headers[self.preset.project.header] = self.project
        return headers

    def headers(self, token: Secret) -> dict[str, str]:
        scheme = self.oauth.token_scheme
        return {"Authorization": f"{scheme} {token.reveal()}", **self.plain_headers()}

    def own_url(self, reference: str) -> str:
        """A preset's URL that will be sent the token, so it must be the server's own."""
        url = urls.join(self.url, reference)
        if urls.origin(url) != urls.origin(self.url):
            raise FileError(
                f"The preset {self.preset.name} would send the token to {plain(url)}.",
                "Nothing was sent. Its URLs must be on the server's own origin.",
            )
        return url

    def lock(self, timeout: float = 90) -> AbstractContextManager[None]:
        return locks.held(self.home, f"{self.name}.credentials", timeout=timeout)

    def stored(self) -> Credentials | None:
        """Whatever is on disk, good or not."""
        return files.load_record(Credentials, self.home.credentials(self.name))

    def credentials(self) -> Credentials:
        """The credentials for this URL. They may be expired or rejected."""
        try:
            found = self.stored()
        except DamagedFileError as error:
            raise SignInNeededError(self.name, f"{error.path} is damaged") from None
        if found is None:
            raise SignInNeededError(self.name, "it is signed out")
        if not urls.same(found.url, self.url):
            raise SignInNeededError(self.name, "its URL has changed since it signed in")
        return found

    def signed_in(self, *, hopeful: bool = False) -> Credentials:
        found = self.credentials()
        if reason := found.sign_in_reason(time.time(), hopeful=hopeful):
            raise SignInNeededError(self.name, reason)
        return found

    def save(self, credentials: Credentials) -> None:
        """The caller holds the lock."""
        files.save_record(self.home.credentials(self.name), credentials)


def load(home: Home, name: str) -> Account:
    profile = profiles.load(home, name)
    return Account(
        home, name, profile, profiles.load_preset(home, name, profile), environment(home, name)
    )


def environment(home: Home, name: str) -> Environment:
    try:
        return files.load_record(Environment, home.environment(name)) or Environment.capture()
    except DamagedFileError:
        return Environment.capture()


def record_environment(home: Home, name: str) -> None:
    with locks.held(home, f"{name}.credentials"):
        files.save_record(home.environment(name), Environment.capture())


def chosen(home: Home, name: str | None) -> list[str]:
    """The profile that was named, or all of them."""
    return [profiles.require(home, name)] if name else profiles.names(home)
