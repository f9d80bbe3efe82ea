"""Which URLs may carry a credential, and when two of them are the same."""

from __future__ import annotations

import functools
import re
from urllib.parse import urljoin, urlsplit

from authsync.errors import UsageError
from authsync.text import plain

_DEFAULT_PORTS = {"http": 80, "https": 443}
_LOOPBACK = r"localhost|::1|127(\.(25[0-5]|(2[0-4]|1[0-9]|[1-9]?)[0-9])){3}"


def is_loopback(url: str) -> bool:
    return bool(re.fullmatch(_LOOPBACK, urlsplit(url).hostname or ""))


def problem(url: str) -> str | None:
    """Why no credential may go to this URL, if there is a reason."""
    try:
        parts = urlsplit(url)
        _ = parts.port
    except ValueError:
        return "is not a valid URL"
    if parts.scheme not in _DEFAULT_PORTS or not parts.hostname:
        return "must start with https://"
    if not url.isprintable() or " " in url or "\\" in url:
        return "holds a space, a backslash or a control character"
    if parts.username is not None:
        return "must not hold a user name or password"
    if parts.scheme == "http" and not is_loopback(url):
        return "must use https (plain http is only for this machine)"
    return None


def server_url(given: str) -> str:
    """Check a URL that a person typed. The path stays as it is: to a server, a slash matters."""
    given = given.strip()
    if reason := problem(given):
        lacks_only_scheme = re.fullmatch(r"\w[\w.-]*(:\d+)?(/[\w./-]*)?", given)
        example = f"https://{given if lacks_only_scheme else 'server.example/mcp'}"
        if is_loopback(example):
            example = example.replace("https", "http", 1)
        raise UsageError(f"{shown(given)} {reason}.", f"Give a URL like {plain(example)}")
    parts = urlsplit(given)
    return parts._replace(netloc=parts.netloc.lower(), fragment="").geturl()


def join(base: str, reference: str) -> str:
    """Resolve a setting against a server's URL, whose trailing slash must make no difference."""
    try:
        return urljoin(canonical(base), reference)
    except ValueError:
        return reference  # `problem` will say what is wrong with it


def shown(url: str) -> str:
    """For a message: without the query, which often holds a key."""
    return plain(url.partition("?")[0])


def origin(url: str) -> str:
    parts = urlsplit(url)
    netloc = parts.netloc.lower().removesuffix(f":{_DEFAULT_PORTS.get(parts.scheme)}")
    return f"{parts.scheme}://{netloc}"


@functools.lru_cache(maxsize=2048)
def canonical(url: str) -> str:
    """RFC 8707's form: lower-case host, and no default port, fragment or trailing slash."""
    try:
        parts = urlsplit(url.strip())
    except ValueError:
        return url
    return origin(url.strip()) + parts.path.rstrip("/") + (f"?{parts.query}" if parts.query else "")


def same(first: object, second: str) -> bool:
    return isinstance(first, str) and canonical(first) == canonical(second)


def default_name(url: str) -> str:
    """mcp.notion.com gives notion."""
    if is_loopback(url):
        return "localhost"
    host = urlsplit(url).hostname or "server"
    labels = host.split(".")
    if labels[-1].isdigit() or ":" in host:
        telling = [host]
    else:
        telling = [each for each in labels[:-1] if each not in ("www", "mcp", "api")] or labels
    return re.sub(r"[^a-z0-9]+", "-", telling[0]).strip("-")[:48] or "server"
