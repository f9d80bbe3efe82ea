import copy
import threading
from contextlib import suppress
from fnmatch import fnmatchcase

from authsync.demo.server import DemoServer
from authsync.demo.server.state import Grant
from authsync.demo.server.tools import DEFINITIONS
from authsync.demo.server.web import Reply
from tests.fakes.endpoints import FakeMcp, FakeOAuth, FakePages, FakeState


def tool(name, *, read_only=True, required=(), **members):
    """A tool definition. Its `required` arguments are strings."""
    properties = {argument: {"type": "string"} for argument in required}
    return {
        "name": name,
        "description": f"The {name} tool.",
        "inputSchema": {"type": "object", "properties": properties, "required": list(required)},
        "annotations": {"readOnlyHint": read_only, "destructiveHint": not read_only},
        **members,
    }


class FakeServer(DemoServer):
    """Each knob below is also a keyword argument, and may be changed while the server runs."""

    # Signing in
    auto_approve = True
    user = "demo"
    flows = ("device", "browser")
    scopes_supported = ("notes",)  # None leaves it out of both metadata documents
    poll_interval = 0.05

    # Tokens
    token_lifetime = 300  # None: no expiry, and no expires_in
    token_prefix = "fake-secret-"  # starts a refresh token, and an access token's third part
    issue_refresh_tokens = True
    rotate_refresh_tokens = True  # False: the reply omits it, and the old one stays good
    old_access_token_survives = False
    reuse_grace = 0  # seconds in which a spent refresh token still works

    # MCP
    era = "both"  # or "sessions", "stateless"
    sse = False
    tools = DEFINITIONS  # a list on each server; one with no handler answers "ok"
    page_size = None
    refusal = "401"  # or "is_error", "rpc_error", "none"
    open_listing = True  # False: 401 for every message without a valid token

    # Address
    tls = None  # a server-side ssl.SSLContext
    hostname = "127.0.0.1"  # the name in our URLs; we listen on 127.0.0.1 regardless

    def __init__(self, port=0, **knobs):
        if unknown := [name for name in knobs if not hasattr(FakeServer, name)]:
            raise TypeError(f"FakeServer has no knob named {unknown[0]}")
        super().__init__(port, self.token_lifetime, self.poll_interval)
        self.tools = copy.deepcopy(list(self.tools))
        vars(self).update(knobs)
        self.state = FakeState(self)
        self.oauth, self.pages, self.mcp = FakeOAuth(self), FakePages(self), FakeMcp(self)
        self._intercepts = []

        self.requests = []  # all of them: method, path, query, headers, form, json, token
        self.calls = []  # each tools/call not intercepted: name, arguments, token, accepted
        self.refreshes = 0  # refresh grants not intercepted, good or bad
        self.revoked = []  # tokens sent to the revocation endpoint

    @property
    def base(self):
        return f"{'https' if self.tls else 'http'}://{self.hostname}:{self.port}"

    @property
    def access_tokens(self):
        """Every one issued, oldest first."""
        return list(self.state.access_tokens)

    @property
    def refresh_tokens(self):
        return list(self.state.refresh_tokens)

    def requests_to(self, path):
        return [request for request in self.requests if fnmatchcase(request.path, path)]

    def accepts(self, token):
        return self.state.user_of(token) is not None

    def issue_token(self, user=None, lifetime=None):
        """A personal token: no sign-in, no refresh token, and by default no expiry."""
        return self.state.issue_access_token(Grant(user or self.user, "personal", ""), lifetime)

    def add_tool(self, definition, handler=None):
        """Offer a tool, by name or definition.

        `handler(arguments, user)` returns text or a whole result.
        """
        definition = tool(definition) if isinstance(definition, str) else definition
        if handler:
            self.mcp.handlers[definition["name"]] = handler
        self.tools = [*(t for t in self.tools if t.get("name") != definition["name"]), definition]

    def expire_sessions(self):
        self.mcp.sessions.clear()

    def forget_clients(self):
        """Let every dynamic registration so far lapse."""
        self.state.forgotten_clients.update(self.state.clients)

    def intercept(self, path, handler, times=None):
        """Let `handler(request)` answer at `path`, which may be a pattern such as "*".

        It returns a `Reply`, or None to pass; `self.normally(request)` gives it the usual reply
        to alter or drop. A fixed `Reply` may stand in for the handler. `times` counts answers,
        not passes. The newest intercept is asked first.
        """
        intercept = Intercept(self._intercepts, path, handler, times)
        self._intercepts.insert(0, intercept)
        return intercept

    def normally(self, request):
        return super().handle(request)

    def handle(self, request):
        self.requests.append(request)
        for intercept in self._intercepts.copy():
            if reply := intercept.answer(request):
                return reply
        return self.normally(request)

    def routes(self):
        routes = super().routes()
        for flow, path in {"device": "/device_authorization", "browser": "/authorize"}.items():
            if flow not in self.flows:
                del routes[path]
        return routes

    def is_local(self, request):
        return True

    def wrap(self, connection):
        return self.tls.wrap_socket(connection, server_side=True) if self.tls else connection


class Intercept:
    """A fault in force until `remove()`, the end of its `with` block, or its last use."""

    def __init__(self, active, path, handler, times):
        self.hits = 0
        self._active, self._path, self._times = active, path, times
        self._handler = (lambda _: handler) if isinstance(handler, Reply) else handler
        self._lock = threading.Lock()

    def answer(self, request):
        if not fnmatchcase(request.path, self._path):
            return None
        # Counted before the handler runs, because one that stalls or hangs up never returns.
        with self._lock:
            if self.hits == self._times:
                return None
            self.hits += 1
        reply = self._handler(request)
        if reply is None:
            with self._lock:
                self.hits -= 1
        return reply

    def remove(self):
        with suppress(ValueError):
            self._active.remove(self)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.remove()
