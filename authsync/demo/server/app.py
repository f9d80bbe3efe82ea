"""The server itself: its addresses, its routes, and what its operator can do."""

from collections.abc import Callable

from authsync.demo.server.approval import ApprovalPages
from authsync.demo.server.mcp import McpEndpoint
from authsync.demo.server.oauth import OAuthEndpoints, OAuthError
from authsync.demo.server.state import State
from authsync.demo.server.web import Reply, Request, WebServer, json_reply, redirect, text_reply

Routes = dict[str, dict[str, Callable[[Request], Reply]]]


class DemoServer(WebServer):
    """Use it as a context manager. Port 0 picks a free one; times are in seconds."""

    def __init__(
        self, port: int = 0, token_lifetime: float | None = 300, poll_interval: float = 1
    ) -> None:
        super().__init__(port)
        self.token_lifetime = token_lifetime
        self.poll_interval = poll_interval
        self.state = State()
        self.oauth = OAuthEndpoints(self)
        self.pages = ApprovalPages(self)
        self.mcp = McpEndpoint(self)

    @property
    def base(self) -> str:
        """The origin, which is also the OAuth issuer."""
        return f"http://127.0.0.1:{self.port}"

    @property
    def url(self) -> str:
        """The MCP endpoint."""
        return f"{self.base}/mcp"

    def approve(self, user_code: str, user: str = "demo") -> None:
        """Do what the Approve button does. Raises `LookupError` if no sign-in has that code."""
        self.state.decide(user_code, user)

    def deny(self, user_code: str) -> None:
        self.state.decide(user_code, None)

    def revoke_access_tokens(self) -> None:
        """End every access token early. Refresh tokens go on working."""
        self.state.revoke_access_tokens()

    def revoke_grants(self) -> None:
        """Sign everyone out."""
        self.state.revoke_grants()

    def routes(self) -> Routes:
        oauth, pages = self.oauth, self.pages
        return {
            "/": {"GET": lambda _: redirect("/device")},
            "/.well-known/oauth-protected-resource/mcp": {
                "GET": lambda _: json_reply(oauth.resource_metadata())
            },
            "/.well-known/oauth-authorization-server": {
                "GET": lambda _: json_reply(oauth.server_metadata())
            },
            "/register": {"POST": oauth.register},
            "/device_authorization": {"POST": oauth.authorize_device},
            "/token": {"POST": oauth.token},
            "/revoke": {"POST": oauth.revoke},
            "/device": {"GET": pages.device},
            "/authorize": {"GET": pages.authorize},
            "/decision": {"POST": pages.decide},
            "/mcp": {"POST": self.mcp.post, "DELETE": self.mcp.delete},
        }

    def handle(self, request: Request) -> Reply:
        if not self.is_local(request):
            return text_reply(f"This server answers only at {self.base}, to its own pages.", 403)
        methods = self.routes().get(request.path)
        if methods is None:
            return text_reply("Not found.", 404)
        if request.method not in methods:
            return Reply(405, {"Allow": ", ".join(methods)})
        try:
            return methods[request.method](request)
        except OAuthError as error:
            return error.reply

    def is_local(self, request: Request) -> bool:
        """Keep out other sites' pages, which can post to loopback or point a name at it."""
        host = request.headers.get("Host", "")
        ours = host.removesuffix(f":{self.port}") in ("127.0.0.1", "localhost")
        return ours and request.headers.get("Origin") in (None, f"http://{host}")
