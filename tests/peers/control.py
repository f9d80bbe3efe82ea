"""Starts the two servers, and acts on them as their operator and their users would."""

import atexit
import functools
import json
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from html.parser import HTMLParser
from pathlib import Path
from typing import NamedTuple

import httpx

CHECKOUT = Path(__file__).parents[2]


class Calls(NamedTuple):
    ran: list[str]  # the names of the tools that started, in order
    cancelled: list[str]
    refused: int  # 401s, to requests of any kind


class Peers:
    """A context manager. Every MCP request needs a token whose `resource` is `url`.

    `era` is "both" or "sessions". Progress, and elicitation in a session, need `sse`.
    The toolkit leaves its device endpoint out of its metadata unless told to advertise it.
    """

    def __init__(
        self, *, token_lifetime=300, era="both", sse=True, advertise_device_endpoint=False
    ):
        assert era in ("both", "sessions"), era
        self._options = {
            "token_lifetime": token_lifetime,
            "era": era,
            "sse": sse,
            "advertise_device_endpoint": advertise_device_endpoint,
        }

    def __enter__(self):
        with ExitStack() as stack:
            self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="peers-")))
            (self._folder / "calls.jsonl").touch()
            # Bound here and handed down, so that nobody can take a port in between.
            with _listen() as oauth, _listen() as mcp:
                self.issuer = f"http://127.0.0.1:{oauth.getsockname()[1]}"
                self.url = f"http://127.0.0.1:{mcp.getsockname()[1]}/mcp"
                self.device_endpoint = f"{self.issuer}/device-authorization/"
                self._start(stack, "oauth_server", oauth)
                self._start(stack, "mcp_server", mcp)
            self._http = stack.enter_context(self._browser())
            self._wait_until_up()
            self._stop = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stop.close()

    def approve(self, user_code, user="alice"):
        self._decide(user_code, user, "accept")

    def deny(self, user_code):
        self._decide(user_code, "alice", "deny")

    def approve_in_browser(self, authorization_url, user="alice", *, allow=True, follow=True):
        """Log in and consent. Returns the redirect's URL, after visiting it if `follow`."""
        with self._browser(user) as browser:
            page = browser.get(authorization_url)
            if page.is_success:
                form = HiddenFields(page.text).values | ({"allow": "Authorize"} if allow else {})
                page = browser.post(page.url, data=form)
            assert page.is_redirect, f"{page.status_code}: {page.text}"
            callback = page.headers["Location"]
            if follow:
                browser.get(callback)
            return callback

    def refreshes(self):
        """How many refresh grants reached the toolkit, good or bad. None does in an outage."""
        return self._pull("refreshes")["count"]

    def revoke_access_tokens(self):
        self._pull("revoke-access-tokens")

    def revoke_grants(self):
        self._pull("revoke-grants")

    def token_outage(self, on):
        """While on, the token endpoint answers 503 with an HTML page."""
        self._pull("outage", on=bool(on))

    def calls(self):
        lines = (self._folder / "calls.jsonl").read_text().split("\n")[:-1]
        found = {"ran": [], "cancelled": [], "refused": []}
        for kind, detail in map(json.loads, lines):
            found[kind].append(detail)
        return Calls(found["ran"], found["cancelled"], len(found["refused"]))

    def log(self):
        """What the two servers printed."""
        return (self._folder / "log").read_text()

    def _start(self, stack, module, listener):
        options = self._options | {
            "listener": listener.fileno(),
            "issuer": self.issuer,
            "url": self.url,
            "folder": str(self._folder),
            "blank_database": str(_cache() / "blank.sqlite3"),
        }
        with (self._folder / "log").open("a") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", f"tests.peers.{module}", json.dumps(options)],
                cwd=CHECKOUT,
                env={"HOME": str(self._folder)},
                pass_fds=[listener.fileno()],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            )
        stack.enter_context(process)
        stack.callback(process.kill)

    def _wait_until_up(self):
        # No polling: a request waits in the socket's backlog, and fails if the server dies.
        resource_metadata = httpx.URL(self.url).join("/.well-known/oauth-protected-resource/mcp")
        try:
            self._pull("refreshes")
            self._http.get(resource_metadata).raise_for_status()
        except httpx.HTTPError as error:
            raise RuntimeError(f"The peers did not start:\n{self.log()}") from error

    @contextmanager
    def _browser(self, user=None):
        with httpx.Client(base_url=self.issuer, trust_env=False, timeout=120) as browser:
            if user:
                browser.post("/login/", data={"username": user})
            yield browser

    def _decide(self, user_code, user, action):
        with self._browser(user) as browser:
            entered = browser.post("/device/", data={"user_code": user_code})
            assert entered.is_redirect, f"the code {user_code} was refused: {entered.text}"
            decided = browser.post(entered.headers["Location"], data={"action": action})
            assert decided.is_redirect, decided.text

    def _pull(self, lever, **form):
        return self._http.post(f"/test/{lever}", data=form).raise_for_status().json()


class HiddenFields(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.values = {}
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        if tag == "input" and attributes.get("type") == "hidden":
            self.values[attributes["name"]] = attributes.get("value") or ""


def _listen():
    listener = socket.create_server(("127.0.0.1", 0), backlog=128)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@functools.cache
def _cache():
    folder = tempfile.mkdtemp(prefix="peers-cache-")
    atexit.register(shutil.rmtree, folder)
    return Path(folder)
