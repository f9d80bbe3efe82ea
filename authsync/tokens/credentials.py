"""What a sign-in leaves us with: the credentials on disk, and the secrets in the vault."""

from __future__ import annotations

import time
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from authsync.accounts.key_store import Kept
from authsync.accounts.secret_commands import Printed
from authsync.base.frozen import frozen
from authsync.base.records import Stored
from authsync.base.secret import Secret
from authsync.remote.oauth.grant import Grant

if TYPE_CHECKING:
    from authsync.state.health import Facts

Kind = Literal["none", "static", "refresh", "machine"]
TroubleKind = Literal[
    "ended", "logged-out", "refresh", "store", "stale", "rejected", "scope", "unreachable"
]

REFUSAL_PAUSE = 60  # seconds for which a rejection that a renewal did not help earns no other
_LONG_LIFE = 7 * 24 * 3600
_REMEMBERED_TOKENS = 64


@frozen
class OldGrant(Stored):
    """An earlier sign-in's grant, and what it takes to revoke it."""

    grant: Grant
    token: Secret
    kind: Literal["refresh_token", "access_token"]
    client_secret: Secret | None = None
    client_key: Secret | None = None


@frozen
class Secrets(Stored):
    refresh_token: Secret | None = None
    client_secret: Secret | None = None
    client_key: Secret | None = None
    dpop_key: Secret | None = None
    idp_secret: Secret | None = None  # our client's, at the identity provider
    old_grants: tuple[OldGrant, ...] = ()


@frozen
class VaultRef(Stored):
    store: Literal["keyring", "file"]
    key: str
    generation: int


@frozen
class Trouble(Stored):
    """The last thing that went wrong.

    ended, logged-out: the grant is gone. refresh, store: a renewal must be tried again.
    rejected, scope, unreachable: what the MCP server last did. stale: it has rejected the token,
    and no renewal has been tried since.
    """

    kind: TroubleKind
    message: str
    at: float
    token: str | None = None  # the id of the access token that it happened to

    @property
    def is_final(self) -> bool:
        return self.kind in ("ended", "logged-out")


@frozen
class Refusal(Stored):
    """A request that the server rejected, and that a new token did not help."""

    subject: str
    at: float

    @property
    def is_recent(self) -> bool:
        return 0 <= time.time() - self.at < REFUSAL_PAUSE


@frozen
class Credentials(Stored):
    url: str  # the token is only ever sent here, whatever the profile is edited to say
    access_token: Secret  # in the file it is empty if `key_item` or `key_command` says where it is
    obtained_at: float
    expires_at: float | None = None
    scopes: tuple[str, ...] = ()
    wanted_scopes: tuple[str, ...] = ()  # asked for by the server since; the next sign-in adds them
    who: str | None = None
    grant: Grant | None = None
    refreshable: bool = False
    is_bound: bool = False  # to the DPoP key in the vault
    key_id: str | None = None  # of that key, to notice a new one without opening the vault
    refresh_expires_at: float | None = None
    refresh_end_is_fixed: bool = False  # the last renewal did not move it
    vault: VaultRef | None = None
    past_tokens: tuple[str, ...] = ()  # their ids, to know an old token of ours in a config
    given_tokens: tuple[str, ...] = ()  # those of them that the user gave us
    is_imported: bool = False  # a key or secret of it was taken out of a config
    trouble: Trouble | None = None
    refused: tuple[Refusal, ...] = ()
    key_item: str | None = None  # in the keyring
    key_command: str | None = None
    key_capabilities: tuple[str, ...] | None = None  # what a key claims, to show without reading it

    @cached_property
    def token_id(self) -> str:
        return self.access_token.digest()

    @property
    def token_ids(self) -> tuple[str, ...]:
        """The current token's id, and those before it."""
        return (self.token_id, *self.past_tokens)[:_REMEMBERED_TOKENS]

    @property
    def issued_ids(self) -> frozenset[str]:
        """The tokens that a server issued to us. A personal one may be in a user's config."""
        return frozenset(self.token_ids if self.grant else ()).difference(self.given_tokens)

    @property
    def kind(self) -> Kind:
        if self.grant and self.grant.machine_flow:
            return "machine"
        has_token = isinstance(self.access_token, Kept | Printed) or self.access_token.reveal()
        return "refresh" if self.refreshable else "static" if has_token else "none"

    @property
    def store(self) -> str:
        """Where its key or its refresh token is: `keyring`, `file` or `command`."""
        if isinstance(self.access_token, Kept | Printed):
            return "keyring" if isinstance(self.access_token, Kept) else "command"
        return self.vault.store if self.vault else "file"

    @property
    def missing_scopes(self) -> set[str]:
        return set(self.wanted_scopes).difference(self.scopes)

    @property
    def is_long_lived(self) -> bool:
        if self.expires_at is None:
            return not self.refreshable
        return self.expires_at - self.obtained_at > _LONG_LIFE

    @cached_property
    def facts(self) -> Facts:
        facts: Facts = {
            "obtained_at": self.obtained_at,
            "expires_at": self.expires_at,
            "refreshable": self.refreshable,
            "refresh_expires_at": self.refresh_expires_at,
            "refresh_end_is_fixed": self.refresh_end_is_fixed,
            "oauth": self.grant is not None,
            "no_auth": self.kind == "none",
            "sign_in_needed": None,
        }
        if self.store == "command":
            facts["has_command"] = True
        if trouble := self.trouble:
            facts["trouble"] = trouble.kind
            facts["problem"] = trouble.message[:1].upper() + trouble.message[1:].rstrip(".") + "."
            is_rejected = trouble.kind == "rejected" and trouble.token == self.token_id
            if is_rejected or trouble.is_final:
                facts["sign_in_needed"] = trouble.message
        return facts

    @property
    def was_ended_by_server(self) -> bool:
        return self.trouble is not None and self.trouble.kind == "ended"

    @property
    def was_rejected(self) -> bool:
        return self.trouble is not None and self.trouble.kind == "rejected"

    @property
    def is_logged_out(self) -> bool:
        return self.trouble is not None and self.trouble.kind == "logged-out"

    @property
    def needs_check(self) -> bool:
        """Whether the server was failing, and may be well again."""
        return self.trouble is not None and self.trouble.kind in ("unreachable", "rejected")

    def leaving(self) -> Credentials:
        """Return them as ended, but still with the token, which is yet to be revoked."""
        return replace(self, trouble=Trouble("logged-out", "it has been logged out", time.time()))

    def logged_out(self) -> Credentials:
        """Return them without the token, but still able to recognise it in a config."""
        return replace(self.leaving(), access_token=Secret(""), past_tokens=self.token_ids)
