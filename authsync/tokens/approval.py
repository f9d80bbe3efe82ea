"""Getting a person's approval by whichever flow the server allows. Nothing is stored here."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import field, replace
from functools import partial
from typing import TYPE_CHECKING, Protocol

from authsync.accounts.account import Account
from authsync.base import urls
from authsync.base.frozen import frozen
from authsync.errors import (
    OAuthError,
    RejectedError,
    RemoteError,
    RpcError,
    ScopeError,
    UnreachableError,
)
from authsync.remote import challenge
from authsync.remote.http import Http
from authsync.remote.mcp.client import McpClient
from authsync.remote.mcp.streamable import AnyHttp
from authsync.remote.oauth import browser, device, discovery, lifecycle, registration, wire
from authsync.remote.oauth.device import DeviceCode
from authsync.remote.oauth.discovery import Server
from authsync.remote.oauth.grant import Grant
from authsync.remote.oauth.registration import NoClientError
from authsync.remote.oauth.settings import OAuthSettings
from authsync.remote.oauth.wire import Caller, Form, Tokens
from authsync.remote.signing import fixed
from authsync.tokens.credentials import Secrets

if TYPE_CHECKING:
    from authsync.remote.oauth.keys import Prover


# The next step after an OAuth error that is about what we asked for, whichever flow met it.
_DPOP_REFUSED = "The server refuses our DPoP proof. Check this machine's clock."
_OTHER_GRANT = (
    "This client may not use that grant. Enable it for the app, give another with `--client-id`,"
    " or choose another `--flow`."
)
FIXES = {
    "unauthorized_client": _OTHER_GRANT,
    "unsupported_grant_type": _OTHER_GRANT,
    "unsupported_response_type": _OTHER_GRANT,
    "invalid_dpop_proof": _DPOP_REFUSED,
    "use_dpop_nonce": _DPOP_REFUSED,
    "invalid_request": "See `authsync diagnose URL`, or repeat the command with `--verbose`.",
    "invalid_target": "Leave out the `resource` parameter with `--no-resource`.",
    "invalid_scope": "Choose the scopes with `--scope`, or try `--no-offline-access`.",
    "invalid_client": "Check `--client-id`, and give its secret with `--client-secret-prompt`.",
}


class Prompter(Protocol):
    """The person's side of a sign-in."""

    def show_code(self, code: DeviceCode) -> None: ...
    def show_link(self, url: str) -> None: ...
    def sleep(self, seconds: float) -> None: ...
    def pasted(self) -> str | None: ...
    def note(self, message: str) -> None: ...


@frozen
class ApprovalRequest:
    scopes: tuple[str, ...] | None = None  # None: whatever the server asks for
    extra_scopes: tuple[str, ...] = ()
    secrets: Secrets = field(default_factory=Secrets)  # those that were given
    earlier: Grant | None = None  # its registration may serve again
    earlier_secrets: Secrets = field(default_factory=Secrets)
    is_identity: bool = False  # the profile's URL is an identity provider's
    notices: tuple[str, ...] = ()  # to be read before approving, but not before an error


@frozen
class Approval:
    tokens: Tokens
    grant: Grant
    caller: Caller
    scopes: tuple[str, ...]
    learnt: dict[str, str] = field(default_factory=dict)  # parameters that the next sign-in needs


class _DeviceRefusedError(NoClientError):
    """The device flow failed before anyone was asked, so the browser may be tried."""


def obtain(account: Account, request: ApprovalRequest, prompter: Prompter) -> Approval:
    settings = account.oauth
    with Http(account.oauth_network) as http:
        if request.is_identity:
            server, wants_dpop = discovery.of_issuer(http, account.url), False
        else:
            server, wants_dpop = find_server(http, account)
        prover = wire.new_prover() if wants_dpop else None
        try:
            return _Attempt(http, account, server, request, prompter, prover).run(settings)
        except OAuthError as error:
            code = "invalid_dpop_proof" if "dpop" in error.description.lower() else error.code
            error.fix = FIXES.get(code) or error.fix or "Run the command again to retry."
            raise


def find_server(http: Http, account: Account) -> tuple[Server, bool]:
    """Find the authorization server, and say whether to bind its tokens to a key."""
    settings = account.oauth
    asked = fetch_challenge(account) if settings.discovery else None
    server = discovery.discover(http, account.endpoint, settings, asked)
    return server, settings.dpop or server.requires_dpop or challenge.NEEDS_DPOP in (asked or {})


def given_client(
    account: Account, server: Server, settings: OAuthSettings, request: ApprovalRequest
) -> Caller | None:
    """Return the client that was named, with the secret or key that was given now or before."""
    earlier, secrets = request.earlier, request.secrets
    if earlier and earlier.client.id == settings.client_id:
        if not _is_server_of(earlier, server):
            raise RemoteError(
                f"The client id of {account.name} is from another authorization server.",
                "Give one from the new server with `--client-id`, or start afresh with"
                f" `authsync logout {account.name}`.",
            )
        secrets = (
            secrets if secrets.client_secret or secrets.client_key else request.earlier_secrets
        )
    return registration.given_client(server, settings, secrets.client_secret, secrets.client_key)


def _is_server_of(earlier: Grant, server: Server) -> bool:
    """Whether the grant is this server's: by its endpoint too, as any can claim an issuer."""
    then, now = map(urls.origin, (earlier.token_endpoint, server.token_endpoint))
    return earlier.issuer == server.issuer and then == now


def fetch_challenge(account: Account) -> dict[str, str] | None:
    """Return the server's challenge, or None if it talks to anyone."""
    anonymous = fixed(account.plain_headers())
    try:
        with McpClient(account.network, AnyHttp(account.endpoint), anonymous) as client:
            client.connect()
            client.request("tools/list", {})
    except RejectedError as error:
        return error.challenge
    except ScopeError as error:
        return {"scope": " ".join(error.scopes)}
    except RpcError:
        pass
    except UnreachableError as error:
        if error.status != 403:
            raise
        return {challenge.FORBIDDEN: "true"}
    return None


@frozen
class _Attempt:
    http: Http
    account: Account
    server: Server
    request: ApprovalRequest
    prompter: Prompter
    prover: Prover | None

    def run(self, settings: OAuthSettings) -> Approval:
        if not self._given_client(settings):
            registration.require_endpoint(self.server)  # no flow can do without a client
        try:
            return self._by_any_flow(settings)
        except OAuthError as error:
            if not (settings.send_resource and lifecycle.refuses_resource(error)):
                raise
        self.prompter.note("The server refuses the `resource` parameter; trying once without it.")
        return self._by_any_flow(replace(settings, send_resource=False))

    def _by_any_flow(self, settings: OAuthSettings) -> Approval:
        if settings.flow == "browser":
            return self._by_browser(settings)
        try:
            return self._by_device(settings)
        except _DeviceRefusedError as error:
            if settings.flow == "device" or not self.server.authorization_endpoint:
                raise
            notices = (*self.request.notices, f"{error.message} Using the browser flow.")
        return replace(self, request=replace(self.request, notices=notices))._by_browser(settings)

    def _give_notices(self) -> None:
        for notice in self.request.notices:
            self.prompter.note(notice)

    def _scopes(self, settings: OAuthSettings) -> tuple[str, ...]:
        given = self.request.scopes
        scopes = [
            *(self.server.default_scopes if given is None else given),
            *self.request.extra_scopes,
        ]
        if settings.offline_access and self.server.lists("scopes_supported", "offline_access"):
            scopes.append("offline_access")
        elif given is None:  # a resource may list it although its authorization server does not
            scopes = [each for each in scopes if each != "offline_access"]
        return tuple(dict.fromkeys(scopes))

    def _resource(self, settings: OAuthSettings) -> str | None:
        return (settings.resource or self.server.resource) if settings.send_resource else None

    def _form(self, settings: OAuthSettings) -> Form:
        return {
            **settings.params,
            "scope": " ".join(self._scopes(settings)),
            "resource": self._resource(settings),
            "audience": settings.audience,
        }

    def _given_client(self, settings: OAuthSettings) -> Caller | None:
        return given_client(self.account, self.server, settings, self.request)

    def _earlier_registration(self) -> Caller | None:
        earlier = self.request.earlier
        if not earlier or not _is_server_of(earlier, self.server) or self.request.extra_scopes:
            return None
        client = earlier.client
        current = client.registered_for == "device" and (client.expires_at or 1e18) > time.time()
        return Caller(client, self.request.earlier_secrets.client_secret) if current else None

    def _by_device(self, settings: OAuthSettings) -> Approval:
        endpoint = device.find_endpoint(self.http, self.server)
        if endpoint is None:
            raise _DeviceRefusedError(
                "The server offers no device flow.",
                "Use `--flow browser`, or name its endpoint with `--device-endpoint`.",
            )
        caller, code = self._request_code(endpoint, settings)
        self._give_notices()
        self.prompter.show_code(code)
        caller.prover = self.prover
        resource = self._resource(settings)
        tokens = device.wait_for_approval(
            self.http, self.server.token_endpoint, caller, code, resource, self.prompter.sleep
        )
        return self._approval(tokens, caller, settings)

    def _request_code(self, endpoint: str, settings: OAuthSettings) -> tuple[Caller, DeviceCode]:
        def ask(find_caller: Callable[[], Caller]) -> tuple[Caller, DeviceCode]:
            try:
                caller = find_caller()
                form, url = self._form(settings), self.account.url
                return caller, device.request_code(self.http, endpoint, caller, form, settings, url)
            except RemoteError as error:
                if not _is_refusal(error):
                    raise
                fix = error.fix if isinstance(error, NoClientError) else "Try `--flow browser`."
                raise _DeviceRefusedError(
                    f"The device flow was refused. {error.message}", fix
                ) from None

        if given := self._given_client(settings):
            return ask(lambda: given)
        if earlier := self._earlier_registration():
            try:
                return ask(lambda: earlier)
            except (_DeviceRefusedError, OAuthError):
                pass  # the server has forgotten it
        return ask(lambda: registration.register(self.http, self.server, self._scopes(settings)))

    def _by_browser(self, settings: OAuthSettings) -> Approval:
        """Ask in the browser, and once more if only a consent prompt stands before a refresh token.

        OpenID providers drop `offline_access` without `prompt=consent`, but some refuse that.
        """
        server = self.server
        prompting = replace(settings, params=settings.params | {"prompt": "consent"})
        if "offline_access" not in self._scopes(settings) or "prompt" in settings.params:
            return self._visit(settings)
        if server.lists("prompt_values_supported", "consent"):
            return self._visit(prompting)
        first = self._visit(settings)
        is_openid = "id_token_signing_alg_values_supported" in server.metadata or server.lists(
            "scopes_supported", "openid"
        )
        if is_openid and not first.tokens.refresh_token:
            self.prompter.note("To stay signed in, the server needs your consent once more.")
            with suppress(RemoteError):
                second = self._visit(prompting)
                return replace(
                    second, learnt=prompting.params if second.tokens.refresh_token else {}
                )
        return first

    def _visit(self, settings: OAuthSettings) -> Approval:
        endpoint = browser.require_support(self.server, settings)
        with browser.Authorization(self.server, settings) as trip:
            caller = self._given_client(settings) or self._register_for(trip, settings)
            self._give_notices()
            self.prompter.show_link(trip.url(endpoint, caller.client.id, self._form(settings)))
            form = {**trip.wait(self.prompter.pasted, self.prompter.note)}
        form["resource"], caller.prover = self._resource(settings), self.prover
        tokens = wire.request_tokens(self.http, self.server.token_endpoint, caller, form)
        return self._approval(tokens, caller, settings)

    def _register_for(self, trip: browser.Authorization, settings: OAuthSettings) -> Caller:
        """Register anew each time: an expired client fails in the browser, where we cannot see."""
        register = partial(registration.register, self.http, self.server, self._scopes(settings))
        try:
            return register(trip.redirect_uri)
        except NoClientError as error:
            error.fix += (
                " If it is the redirect that is refused, name another with `--redirect-uri`."
            )
            if not settings.redirect_uri:  # some firewalls refuse an IP address in a request
                trip.redirect_uri = trip.redirect_uri.replace("127.0.0.1", "localhost")
                with suppress(NoClientError):
                    return register(trip.redirect_uri)
            raise

    def _approval(self, tokens: Tokens, caller: Caller, settings: OAuthSettings) -> Approval:
        tokens = wire.as_identity(tokens) if self.request.is_identity else tokens
        server, requested = self.server, self._scopes(settings)
        granted = tokens.scopes or requested
        grant = Grant(
            caller.client,
            server.issuer,
            server.token_endpoint,
            server.revocation_endpoint,
            self._resource(settings),
            requested_scopes=() if set(requested) == set(granted) else requested,
            is_identity=self.request.is_identity,
        )
        return Approval(tokens, grant, caller, granted)


def _is_refusal(error: RemoteError) -> bool:
    """Whether the fault lies with the device flow, rather than with what we asked for."""
    if isinstance(error, OAuthError):
        about_the_request = error.code in ("invalid_scope", "invalid_target")
        return not about_the_request and not lifecycle.refuses_resource(error)
    if isinstance(error, UnreachableError):
        return error.status in (400, 401, 403, 404, 405)
    return isinstance(error, NoClientError)
