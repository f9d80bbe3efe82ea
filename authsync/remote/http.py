"""HTTP with our rules: https only, deadlines, size limits, and no secret across a redirect."""

from __future__ import annotations

import socket
import ssl
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar
from urllib.parse import urljoin

import httpx

from authsync import __version__
from authsync.errors import RemoteError, UnreachableError
from authsync.model import urls
from authsync.model.environment import Network
from authsync.remote import bodies, trust
from authsync.remote.proxies import proxy_for
from authsync.text import plain

T = TypeVar("T")
Headers = Mapping[str, str]

DEADLINE = 15.0
OAUTH_LIMIT = 1 << 20
MESSAGE_LIMIT = 64 << 20

# Below the five seconds after which common servers close an idle connection: a request that
# meets such a close may or may not have run, so it could not be repeated.
_LIMITS = httpx.Limits(keepalive_expiry=4)
_OUR_HEADERS = {"User-Agent": f"authsync/{__version__}", "Accept-Encoding": "identity"}


@dataclass(frozen=True)
class Reply:
    url: str
    status: int
    headers: Headers
    body: bytes = field(repr=False)

    def json(self) -> Any:
        """None if the body is not JSON."""
        return bodies.parse_json(self.body, self.url)

    @property
    def is_outage(self) -> bool:
        return self.status >= 500 or self.status in (408, 429)

    def no_verdict(self, said: str = "") -> UnreachableError:
        wait = self.headers.get("retry-after", "")
        page = " with a web page" if "html" in self.headers.get("content-type", "") else ""
        return UnreachableError(
            f"{urls.shown(self.url)} answered HTTP {self.status}{page}{said and f' ({said})'}.",
            status=self.status,
            retry_after=min(float(wait), 3600) if wait.isascii() and wait.isdigit() else 0,
        )


class Stream:
    """A response whose body has not been read."""

    def __init__(self, url: str, response: httpx.Response) -> None:
        self.url = url
        self.status = response.status_code
        self.headers: Headers = response.headers
        self._response = response

    def chunks(self) -> Iterator[bytes]:
        encoding = self.headers.get("content-encoding", "")
        return bodies.unpacked(self._response.iter_raw(), encoding, self.url)

    def read(self, limit: int) -> Reply:
        body = bytearray()
        for chunk in self.chunks():
            body += chunk
            if len(body) > limit:
                raise bodies.too_large(self.url, limit)
        return Reply(self.url, self.status, self.headers, bytes(body))


class Http:
    """Keeps its connections open until it is closed. One request at a time."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._transports: dict[str, httpx.HTTPTransport] = {}
        self._sockets: list[socket.socket] = []
        self._given_up: weakref.WeakSet[threading.Thread] = weakref.WeakSet()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        while self._transports:
            self._transports.popitem()[1].close()

    def abort(self) -> None:
        """From another thread: end the request that is under way."""
        for each in self._sockets:
            with suppress(OSError):
                socket.socket.shutdown(each, socket.SHUT_RDWR)

    def within(self, seconds: float, url: str, work: Callable[[], T]) -> T:
        """A deadline on the whole of `work`. Socket timeouts miss slow DNS and dripped bytes."""
        outcome: list[Any] = []

        def run() -> None:
            try:
                outcome.append(work())
            except BaseException as error:  # noqa: BLE001 - raised again in the caller's thread
                outcome.extend((None, error))

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        thread.join(seconds)
        if not outcome:
            self._given_up.add(thread)
            self.abort()
            raise UnreachableError(
                f"{_route(url, self._network)} did not answer within {seconds:g} s."
            )
        if len(outcome) > 1:
            raise outcome[1]
        result: T = outcome[0]
        return result

    def request(
        self,
        method: str,
        url: str,
        headers: Headers,
        body: bytes | None = None,
        *,
        deadline: float = DEADLINE,
        limit: int = OAUTH_LIMIT,
    ) -> Reply:
        def work() -> Reply:
            with self.open(method, url, headers, body, idle=deadline + 1) as stream:
                return stream.read(limit)

        return self.within(deadline, url, work)

    @contextmanager
    def open(
        self, method: str, url: str, headers: Headers, body: bytes | None = None, *, idle: float
    ) -> Iterator[Stream]:
        """`idle` bounds each wait for bytes, not the whole exchange."""
        try:
            for _ in range(6):
                response = self._send(method, url, headers, body, idle)
                try:
                    moved = (301, 302, 303, 307, 308) if method == "GET" else (301, 302, 307, 308)
                    if response.status_code not in moved or "location" not in response.headers:
                        yield Stream(url, response)
                        return
                finally:
                    response.close()
                public = body is None and "Authorization" not in headers
                url = _redirect(url, response, public=public)
        except (httpx.HTTPError, httpx.InvalidURL, httpx.StreamError, OSError) as error:
            raise _unreachable(url, error, self._network) from None
        raise UnreachableError(f"{urls.shown(url)} redirects too often.")

    def _send(
        self, method: str, url: str, headers: Headers, body: bytes | None, idle: float
    ) -> httpx.Response:
        if reason := urls.problem(url):
            raise RemoteError(f"{urls.shown(url)} {reason}.", "Nothing was sent there.")
        timeout = {"connect": DEADLINE, "write": idle, "read": idle, "pool": DEADLINE}
        try:
            request = httpx.Request(
                method,
                url,
                headers={**_OUR_HEADERS, **headers},
                content=body,
                extensions={"timeout": timeout, "trace": self._trace},
            )
            return self._transmit(url, request)
        except UnicodeError:
            raise httpx.InvalidURL("that is not a valid host name") from None
        except Exception as error:
            if type(error).__module__.startswith("socksio"):  # httpx lets these through
                raise httpx.ProxyError("it does not speak SOCKS5") from None
            raise

    def _transmit(self, url: str, request: httpx.Request) -> httpx.Response:
        origin = urls.origin(url)
        if origin not in self._transports:
            self._transports[origin] = _transport(url, self._network, trust.quick_context)
        self._stop_if_given_up()
        try:
            return self._transports[origin].handle_request(request)
        except httpx.ConnectError as error:
            if "CERTIFICATE_VERIFY_FAILED" not in str(error):
                raise
        # The handshake failed, so the request has not been sent yet.
        self._transports[origin] = _transport(url, self._network, trust.full_context)
        return self._transports[origin].handle_request(request)

    def _trace(self, event: str, info: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            still_open = [each for each in self._sockets if each.fileno() >= 0]
            self._sockets = [*still_open, info["return_value"].get_extra_info("socket")]
        elif event.endswith("send_request_headers.started"):
            self._stop_if_given_up()

    def _stop_if_given_up(self) -> None:
        """After slow DNS, a refresh token must not go out when no one waits for the reply."""
        if threading.current_thread() in self._given_up:
            raise TimeoutError


def _redirect(url: str, response: httpx.Response, *, public: bool) -> str:
    target = response.headers["location"]
    with suppress(ValueError):
        target = urljoin(url, target)
    if urls.problem(target) is None:
        if urls.origin(target) == urls.origin(url):
            return target
        if public and (urls.is_loopback(url) or not urls.is_loopback(target)):
            return target
    raise UnreachableError(
        f"{urls.shown(url)} redirects to another origin, {urls.shown(target)}.",
        "Nothing was sent there. If the server has moved, sign in with its new URL.",
        status=response.status_code,
    )


def _transport(
    url: str, network: Network, trusting: Callable[[Network], ssl.SSLContext]
) -> httpx.HTTPTransport:
    try:
        address = proxy_for(url, network.variables)
        secure = url.lower().startswith("https:")
        secure_proxy = bool(address and address.startswith("https:"))
        context = trusting(network) if secure or secure_proxy else trust.no_one()
        proxy = (
            httpx.Proxy(address, ssl_context=context if secure_proxy else None) if address else None
        )
    except (ValueError, httpx.InvalidURL):
        raise UnreachableError(
            "The proxy setting is not an http, https or socks5 URL.",
            "Correct HTTPS_PROXY or ALL_PROXY, then run `authsync sync --record-env`.",
        ) from None
    return httpx.HTTPTransport(verify=context, proxy=proxy, limits=_LIMITS)


def _unreachable(url: str, error: Exception, network: Network) -> UnreachableError:
    place, cause = urls.shown(url), plain(error).rstrip(".")
    if "certificate" in cause.lower():
        return UnreachableError(
            f"The TLS certificate of {place} is not trusted: {cause}.",
            "If your company has its own CA, name it with `--ca-file` or SSL_CERT_FILE.",
        )
    if isinstance(error, httpx.TimeoutException):
        cause = "it timed out"
    elif isinstance(error, httpx.ProxyError):
        return UnreachableError(
            f"Cannot reach {place}: the proxy refused ({cause}).",
            "Check HTTPS_PROXY, ALL_PROXY and NO_PROXY.",
        )
    elif isinstance(error, httpx.LocalProtocolError):
        cause = "a header is not valid"  # the library's own words would quote it
    return UnreachableError(
        f"Cannot reach {_route(url, network)}: {cause or type(error).__name__}."
    )


def _route(url: str, network: Network) -> str:
    """With the proxy, whose failure would otherwise pass for the server's."""
    with suppress(ValueError):
        if proxy := proxy_for(url, network.variables):
            return f"{urls.shown(url)} through the proxy {plain(proxy.rpartition('@')[2])}"
    return urls.shown(url)
