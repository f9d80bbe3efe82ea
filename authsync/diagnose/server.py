"""`diagnose URL`: how a server can be signed in to, and what will trip clients."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from authsync.accounts import presets, registry
from authsync.accounts.account import Account
from authsync.accounts.environment import Environment
from authsync.accounts.profile import Profile
from authsync.base.text import count, plain
from authsync.diagnose.check import Check, Report
from authsync.errors import AuthsyncError, RemoteError
from authsync.remote import addresses
from authsync.remote.challenge import FORBIDDEN
from authsync.remote.http import Http
from authsync.remote.mcp import stateless
from authsync.remote.mcp.client import McpClient
from authsync.remote.mcp.streamable import AnyHttp
from authsync.remote.oauth import browser, device, discovery, registration
from authsync.remote.oauth.discovery import NoOAuthError, Server
from authsync.remote.signing import fixed
from authsync.state.table import Home
from authsync.tokens import approval, probe


def examine(home: Home, url: str) -> Report:
    profile = Profile(url := addresses.server_url(url), preset=presets.built_in_for(url))
    preset = registry.load_preset(home, "server", profile)
    account = Account(home, "server", profile, preset, Environment.capture())
    report = Report()
    try:
        for check in _checks(account):
            report.checks.append(check)
    except AuthsyncError as error:
        step = "discovery" if report.checks else "connection"
        report.checks.append(Check(step, "fail", error.message, error.fix))
    return report


def _checks(account: Account) -> Iterator[Check]:
    challenge = approval.fetch_challenge(account)
    if challenge is None:
        yield from _protocol(account)
    elif FORBIDDEN in challenge:
        yield Check("challenge", "warn", "It answers HTTP 403, and does not say what it wants.")
    elif "resource_metadata" in challenge:
        yield Check("challenge", "ok", "It asks for a token, and says where its metadata is.")
    else:
        message = "It asks for a token, but its challenge names no `resource_metadata`."
        yield Check("challenge", "warn", message, "Clients must guess where that is (RFC 9728).")
    with Http(account.oauth_network) as http:
        try:
            server = discovery.discover(http, account.url, account.oauth, challenge)
        except NoOAuthError as error:
            if not error.is_open:
                raise
            message = "It offers no OAuth. If its tools need a key, give that with `--token-stdin`."
            yield Check("discovery", "ok", message)
            return
        device_endpoint = device.find_endpoint(http, server)
    yield from _metadata(server)
    if not server.metadata:
        return
    yield from _flows(replace(server, device_endpoint=device_endpoint), account)
    yield from _afterwards(server)


def _protocol(account: Account) -> Iterator[Check]:
    transport = AnyHttp(account.url)
    auth = fixed(account.plain_headers())
    with McpClient(account.network, transport, auth, order="sessions first") as client:
        tools = client.list_tools()
        has_sessions = client.session.is_stateful
    message = f"It lists {count(len(tools), 'tool')} with no token, so an editor may say"
    yield Check("protocol", "warn", f'{message} "connected" while signed out.')
    if transport.is_sse or not has_sessions:
        what = "the old HTTP+SSE transport" if transport.is_sse else f"MCP {stateless.VERSION}"
        yield Check("protocol", "warn", f"It speaks only {what}.", "Editors will get the bridge.")
    if probe.safe_tool(tools) is None:
        message = "It has no read-only tool without arguments to prove a token with."
        yield Check("probe", "warn", message, "Name one with `--probe` at sign-in.")


def _metadata(server: Server) -> Iterator[Check]:
    if not server.metadata:
        message = "No authorization server metadata was found, so its endpoints are assumed."
        fix = "It may have no OAuth at all. If it takes a key, give that with `--token-stdin`."
        yield Check("discovery", "warn", message, fix)
        return
    yield Check("discovery", "ok", f"Its authorization server is {plain(server.issuer)}.")
    if not server.resource_metadata:
        message = "It publishes no protected resource metadata, which newer clients need."
        yield Check("discovery", "warn", message)
    if server.default_scopes:
        yield Check(
            "scopes", "ok", f"It wants the scopes {plain(' '.join(server.default_scopes))}."
        )


def _flows(server: Server, account: Account) -> Iterator[Check]:
    if server.requires_dpop:
        message = "It takes only tokens that are bound to a key."
        yield Check("flow", "warn", message, "authsync will use DPoP, and editors the bridge.")
    if server.lists("grant_types_supported", "client_credentials"):
        yield Check("flow", "ok", "It offers client credentials, for use with no person.")
    if server.device_endpoint:
        yield Check("flow", "ok", "It offers the device code flow.")
    try:
        browser.require_support(server, account.oauth)
        yield Check("flow", "ok", "It offers the browser flow, with PKCE.")
    except RemoteError as error:
        yield Check("flow", "warn" if server.device_endpoint else "fail", error.message, error.fix)
    try:
        registration.require_endpoint(server)
        yield Check("client", "ok", "Clients can register themselves. None was registered.")
    except RemoteError as error:
        yield Check("client", "warn", error.message, account.preset.sign_in_help or error.fix)


def _afterwards(server: Server) -> Iterator[Check]:
    if "grant_types_supported" in server.metadata and not server.lists(
        "grant_types_supported", "refresh_token"
    ):
        yield Check("refresh", "warn", "It lists no refresh grant, so each sign-in will end.")
    if server.revocation_endpoint:
        yield Check("revocation", "ok", "Its tokens can be revoked.")
    else:
        yield Check(
            "revocation", "warn", "It offers no revocation, so a logout cannot end a grant."
        )
