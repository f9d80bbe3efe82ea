"""From an MCP server's URL to its authorization server (RFC 9728, RFC 8414, OpenID Discovery)."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import field
from urllib.parse import urljoin, urlsplit

from authsync.base import urls
from authsync.base.frozen import frozen
from authsync.base.tables import Json
from authsync.base.text import plain
from authsync.errors import RemoteError, UnreachableError
from authsync.remote import addresses, challenge
from authsync.remote.http import Http
from authsync.remote.oauth.settings import OAuthSettings
from authsync.system import shells

# Our setting for each endpoint, and the metadata key that it overrides.
_ENDPOINTS = {
    "device_endpoint": "device_authorization_endpoint",
    "authorization_endpoint": "authorization_endpoint",
    "token_endpoint": "token_endpoint",
    "registration_endpoint": "registration_endpoint",
    "revocation_endpoint": "revocation_endpoint",
}
# What 2025-03-26 prescribes for a server that publishes nothing.
_DEFAULTS_2025_03_26 = {
    "authorization_endpoint": "/authorize",
    "token_endpoint": "/token",
    "registration_endpoint": "/register",
}


@frozen
class Server:
    issuer: str
    resource: str
    token_endpoint: str
    device_endpoint: str | None = None
    authorization_endpoint: str | None = None
    registration_endpoint: str | None = None
    revocation_endpoint: str | None = None
    default_scopes: tuple[str, ...] = ()
    metadata: Json = field(default_factory=dict)  # empty if the server publishes none
    resource_metadata: Json = field(default_factory=dict)

    @property
    def requires_dpop(self) -> bool:
        documents = (self.metadata, self.resource_metadata)
        return any(each.get("dpop_bound_access_tokens_required") is True for each in documents)

    def lists(self, key: str, value: str) -> bool:
        return isinstance(self.metadata.get(key), list) and value in self.metadata[key]


class NoOAuthError(RemoteError):
    is_open = False  # the server answers without a credential


def no_oauth(url: str) -> NoOAuthError:
    return NoOAuthError(
        f"{urls.shown(url)} offers no OAuth sign-in that can be discovered.",
        "Pipe a key into `authorize` or `add` with `--token-stdin`, or name the sign-in's"
        " endpoints with `--token-endpoint` and `--device-endpoint`.",
    )


def discover(http: Http, url: str, settings: OAuthSettings, asked: dict[str, str] | None) -> Server:
    """Find the endpoints. `asked` is the server's challenge, or None if it let us in unasked."""
    described = _resource_metadata(http, url, asked or {}) if settings.discovery else {}
    resource = _resource(url, described, settings)
    issuer = urls.origin(url)
    metadata: Json = {}
    if settings.discovery:
        issuer, metadata = _authorization_server(http, url, described, settings)
    published = {name: _resolved(issuer, metadata.get(key)) for name, key in _ENDPOINTS.items()}
    if not metadata and not settings.token_endpoint:
        is_forbidden = challenge.FORBIDDEN in (asked or {})
        if asked is None or described or is_forbidden:
            error = no_oauth(url)
            error.is_open = asked is None and not described
            if is_forbidden:
                error.message += " It answers HTTP 403: it wants a key, or a firewall blocks us."
            raise error
        published |= {name: issuer + path for name, path in _DEFAULTS_2025_03_26.items()}
    checked = _endpoints(url, published, settings)
    if not metadata:
        issuer = settings.accept_issuer or issuer
    scopes = challenge.scopes((asked or {}).get("scope"))
    scopes = scopes or challenge.scopes(described.get("scopes_supported"))
    return Server(
        issuer,
        resource,
        default_scopes=scopes,
        metadata=metadata,
        resource_metadata=described,
        **checked,
    )


def of_issuer(http: Http, issuer: str) -> Server:
    """Find the endpoints of an identity provider, which the person has named."""
    metadata = _first_document(http, _metadata_urls(issuer), ("token_endpoint",))
    if not metadata:
        raise RemoteError(f"{plain(issuer)} publishes no OpenID metadata.", "Check `--idp-issuer`.")
    named = metadata.get("issuer")
    if not urls.same(named, issuer):
        raise RemoteError(
            f"The metadata of {plain(issuer)} names another issuer, {plain(named)}.",
            "If that is your company's, give it as `--idp-issuer`.",
        )
    published = {name: metadata.get(key) for name, key in _ENDPOINTS.items()}
    endpoints: Json = _endpoints(issuer, published, OAuthSettings())
    return Server(str(named), issuer, metadata=metadata, **endpoints)


def _resolved(issuer: str, endpoint: object) -> object:
    """Resolve an endpoint that is given as a path, as Home Assistant's are."""
    is_path = isinstance(endpoint, str) and re.fullmatch(r"/?\w[\w./~%?=&-]*", endpoint)
    return urljoin(issuer.rstrip("/") + "/", str(endpoint)) if is_path else endpoint


def _endpoints(url: str, published: Json, settings: OAuthSettings) -> dict[str, str]:
    """Return what the person or the preset gave, and else what the server published."""
    found = {}
    for name, value in published.items():
        if given := getattr(settings, name):
            found[name] = _endpoint(name, addresses.join(url, given), None)
        elif value:
            found[name] = _endpoint(name, value, url)
    if "token_endpoint" not in found:
        raise no_oauth(url)
    revoking_at = urls.origin(found.get("revocation_endpoint", ""))
    if not settings.revocation_endpoint and revoking_at != urls.origin(found["token_endpoint"]):
        found.pop("revocation_endpoint", None)  # tokens go back only to where they came from
    return found


def _resource_metadata(http: Http, url: str, asked: dict[str, str]) -> Json:
    origin, path = urls.origin(url), urlsplit(url).path.rstrip("/")
    known = "/.well-known/oauth-protected-resource"
    places = [origin + known + path, origin + known]
    keys = ("resource", "authorization_servers")
    if named := asked.get("resource_metadata") or asked.get("resource_metadata_uri"):
        place = _endpoint("resource_metadata", addresses.join(url, named), url)
        try:
            return _first_document(http, [place, *places], keys)
        except UnreachableError:  # behind a proxy, a server may name an address that only it has
            if urls.origin(place) == origin or not (found := _first_document(http, places, keys)):
                raise
            return found
    return _first_document(http, places, keys)


def _resource(url: str, described: Json, settings: OAuthSettings) -> str:
    """Return the server's own string, unchanged, if it is the URL or a parent of it."""
    named = described.get("resource")
    if not isinstance(named, str):
        return urls.canonical(url.partition("?")[0] if urls.split_secrets(url)[1] else url)
    ours, theirs = (urls.canonical(each).partition("?")[0] for each in (url, named))
    if named == settings.accept_resource or (
        addresses.problem(named, addresses.plain_http_host(url)) is None
        and f"{ours}/".startswith(f"{theirs}/")
    ):
        return named
    raise RemoteError(
        f"{urls.shown(url)} asks for a token meant for another resource, {plain(named)}.",
        f"If you know that they are one service, add `--accept-resource {shell_word(named)}`.",
    )


def _authorization_server(
    http: Http, url: str, described: Json, settings: OAuthSettings
) -> tuple[str, Json]:
    listed = described.get("authorization_servers")
    issuers = listed[:5] if listed and isinstance(listed, list) else [urls.origin(url)]
    for each in issuers:
        expected = _endpoint("authorization_servers", each, url)
        if metadata := _first_document(http, _metadata_urls(expected), ("token_endpoint",)):
            return _issuer(expected, metadata, settings), metadata
    # Then the places that no specification names. The issuer is checked all the same.
    for each in issuers:
        with suppress(UnreachableError):
            if metadata := _first_document(
                http, _nonstandard_metadata_urls(each, url), ("token_endpoint",)
            ):
                is_own = not listed and urls.same(metadata.get("issuer"), url.partition("?")[0])
                return _issuer(metadata["issuer"] if is_own else each, metadata, settings), metadata
    return issuers[0], {}


def _metadata_urls(issuer: str) -> list[str]:
    known, path = urls.origin(issuer) + "/.well-known", urlsplit(issuer).path.rstrip("/")
    return [
        f"{known}/oauth-authorization-server{path}",
        f"{known}/openid-configuration{path}",
        f"{urls.origin(issuer)}{path}/.well-known/openid-configuration",
    ]


def _nonstandard_metadata_urls(issuer: str, url: str) -> list[str]:
    origin, path = urls.origin(issuer), urlsplit(url).path.rstrip("/")
    names = ("/.well-known/oauth-authorization-server", "/.well-known/openid-configuration")
    places = [issuer.rstrip("/") + names[0], *(origin + name for name in names)]
    if origin == urls.origin(url):  # the server's path may hold a key, which is not for others
        for name in names:
            places += [origin + name + path, origin + path + name]
    return [place for place in places if place not in _metadata_urls(issuer)]


def _issuer(expected: str, metadata: Json, settings: OAuthSettings) -> str:
    """Check the issuer (RFC 8414 section 3.3). Google and others differ by a trailing slash."""
    named = metadata.get("issuer")
    if not isinstance(named, str):
        named, fault = expected, "names no issuer"
    elif named.removesuffix("/") != expected.removesuffix("/"):
        fault = f"names another issuer, {plain(named)}"
    else:
        return named
    if named == settings.accept_issuer:
        return named
    raise RemoteError(
        f"The metadata of {plain(expected)} {fault}.",
        f"If your provider is known to do this, add `--accept-issuer {shell_word(named)}`.",
    )


def _first_document(http: Http, places: Iterable[str], keys: tuple[str, ...]) -> Json:
    outage = None
    for place in dict.fromkeys(places):
        reply = http.request("GET", place, {"Accept": "application/json"})
        document = reply.json() if reply.status == 200 else None
        if isinstance(document, dict) and any(key in document for key in keys):
            return document
        if reply.is_outage and reply.status != 501:
            outage = reply.unreachable()
    if outage:
        raise outage  # an outage must not pass for a server that has no OAuth
    return {}


def _endpoint(name: str, value: object, named_by: str | None) -> str:
    own_host = addresses.plain_http_host(named_by or "")  # a server that may be plain http
    reason = addresses.problem(value, own_host) if isinstance(value, str) else "is not a URL"
    is_from_remote = named_by and not addresses.is_loopback(named_by)
    if not reason and is_from_remote and addresses.is_loopback(str(value)):
        reason = "points from a remote server at this machine"
    if reason:
        raise RemoteError(f"The {name} {plain(value)} {reason}.", "Nothing was sent there.")
    return str(value)


def shell_word(value: str) -> str:
    """Quote a server's text for a command that a person will paste."""
    return shells.argument(plain(value).replace("`", ""))
