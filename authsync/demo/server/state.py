"""What the server remembers: clients, sign-ins under way, grants and their tokens."""

import base64
import json
import math
import secrets
import threading
import time
from dataclasses import dataclass, field
from urllib.parse import urlsplit

SIGN_IN_LIFETIME = 600
LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")


def base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def new_user_code() -> str:
    # RFC 8628 section 6.1: no vowels, so no words; no digits, so no 0 against O.
    letters = "".join(secrets.choice("BCDFGHJKLMNPQRSTVWXZ") for _ in range(8))
    return f"{letters[:4]}-{letters[4:]}"


@dataclass(frozen=True)
class Client:
    id: str
    name: str
    redirect_uris: tuple[str, ...] = ()

    def may_redirect_to(self, uri: str) -> bool:
        try:
            return _without_loopback_port(uri) in map(_without_loopback_port, self.redirect_uris)
        except ValueError:
            return False


def _without_loopback_port(uri: str) -> str:
    # RFC 8252 section 7.3: a native client listens on whichever port is free.
    parts = urlsplit(uri)
    if parts.hostname in LOOPBACK_NAMES and parts.port:
        return uri.replace(f":{parts.port}", "", 1)
    return uri


@dataclass(frozen=True)
class Callback:
    """Where a browser sign-in returns to, and what must be proved afterwards."""

    redirect_uri: str
    state: str | None
    code_challenge: str


@dataclass
class SignIn:
    """A client's request for access, which a person then approves or denies."""

    client: Client
    scope: str
    callback: Callback | None  # None in the device flow
    code: str = field(default_factory=secrets.token_urlsafe)
    user_code: str = field(default_factory=new_user_code)
    expires_at: float = field(default_factory=lambda: time.time() + SIGN_IN_LIFETIME)
    user: str | None = None
    denied: bool = False

    @property
    def expired(self) -> bool:
        return time.time() >= self.expires_at

    @property
    def waiting(self) -> bool:
        return self.user is None and not self.denied and not self.expired


@dataclass(eq=False)
class Grant:
    """One approval. Every token that descends from it ends when it is revoked."""

    user: str
    client_id: str
    scope: str
    revoked: bool = False


@dataclass
class AccessToken:
    grant: Grant
    expires_at: float
    revoked: bool = False


@dataclass
class RefreshToken:
    grant: Grant
    spent_at: float | None = None


class State:
    """Hold `lock` across any read that a write depends on."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.clients: dict[str, Client] = {}
        self.sign_ins: dict[str, SignIn] = {}
        self.access_tokens: dict[str, AccessToken] = {}
        self.refresh_tokens: dict[str, RefreshToken] = {}

    def start_sign_in(self, client: Client, scope: str, callback: Callback | None = None) -> SignIn:
        sign_in = SignIn(client, scope, callback)
        with self.lock:
            self.sign_ins[sign_in.code] = sign_in
        return sign_in

    def waiting_sign_in(self, user_code: str) -> SignIn:
        """Find a sign-in by its code as a person would type it, or raise `LookupError`."""
        typed = "".join(filter(str.isalnum, user_code)).upper()
        with self.lock:
            for sign_in in self.sign_ins.values():
                if sign_in.waiting and sign_in.user_code.replace("-", "") == typed:
                    return sign_in
        raise LookupError(f"No sign-in is waiting with the code {user_code}.")

    def decide(self, user_code: str, user: str | None) -> SignIn:
        """Approve a sign-in as `user`, or deny it if that is None."""
        with self.lock:
            sign_in = self.waiting_sign_in(user_code)
            sign_in.user, sign_in.denied = user, user is None
            return sign_in

    def new_secret(self) -> str:
        return secrets.token_urlsafe()

    def issue_access_token(self, grant: Grant, lifetime: float | None) -> str:
        now = time.time()
        expires_at = math.inf if lifetime is None else now + lifetime
        claims = {
            "sub": grant.user,
            "name": grant.user.title(),
            "email": f"{grant.user}@example.com",
            "scope": grant.scope,
            "iat": int(now),
        }
        if lifetime is not None:
            claims["exp"] = int(expires_at)
        # Only shaped like a JWT, so that a client can show whose it is. We look tokens up.
        parts = [base64url(json.dumps(part).encode()) for part in ({"alg": "HS256"}, claims)]
        token = ".".join([*parts, self.new_secret()])
        with self.lock:
            self.access_tokens[token] = AccessToken(grant, expires_at)
        return token

    def issue_refresh_token(self, grant: Grant) -> str:
        token = self.new_secret()
        with self.lock:
            self.refresh_tokens[token] = RefreshToken(grant)
        return token

    def user_of(self, token: str | None) -> str | None:
        """Whose access token this is, if it is valid now."""
        found = self.access_tokens.get(token or "")
        if not found or found.revoked or found.grant.revoked or time.time() >= found.expires_at:
            return None
        return found.grant.user

    def revoke(self, token: str) -> None:
        """RFC 7009 section 2.1: a refresh token takes its whole grant with it."""
        if token in self.refresh_tokens:
            self.refresh_tokens[token].grant.revoked = True
        elif token in self.access_tokens:
            self.access_tokens[token].revoked = True

    def revoke_access_tokens(self, grant: Grant | None = None) -> None:
        with self.lock:
            for token in self.access_tokens.values():
                if grant is None or token.grant is grant:
                    token.revoked = True

    def revoke_grants(self) -> None:
        with self.lock:
            for token in self.access_tokens.values():
                token.grant.revoked = True
