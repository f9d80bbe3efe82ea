"""The official SDK's server as a process. It asks the OAuth server about every token."""

import json
from pathlib import Path
from typing import Annotated

import anyio
import httpx2
import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp.types import ToolAnnotations
from pydantic import BaseModel

from tests.peers import child

READ_ONLY = ToolAnnotations(read_only_hint=True)
DESTRUCTIVE = ToolAnnotations(read_only_hint=False, destructive_hint=True)
STATELESS_HEADER = (b"mcp-protocol-version", b"2026-07-28")


class Introspector:
    def __init__(self, issuer):
        self._http = httpx2.AsyncClient(base_url=issuer, trust_env=False, timeout=60)

    async def verify_token(self, token):
        found = (await self._http.post("/test/introspect", data={"token": token})).json()
        if not found["active"]:
            return None
        # No expires_at: it is in whole seconds, and would cut a third off a 3 s token.
        return AccessToken(
            token=token,
            client_id=found["client_id"],
            subject=found["username"],
            scopes=found["scope"].split(),
            resource=found.get("aud", [None])[0],
        )


class Name(BaseModel):
    name: str


def elicit_name() -> Elicit[Name]:
    return Elicit("What is your name?", Name)


def add_tools(server, record):
    @server.tool(annotations=READ_ONLY)
    async def whoami() -> str:
        """Say who is signed in."""
        record("ran", "whoami")
        return get_access_token().subject

    @server.tool(annotations=READ_ONLY)
    async def echo(text: str) -> str:
        """Return the text."""
        record("ran", "echo")
        return text

    @server.tool(annotations=DESTRUCTIVE)
    async def delete_everything() -> str:
        """Delete everything."""
        record("ran", "delete_everything")
        return "deleted"

    # These three have no annotations, so that no probe picks them.
    @server.tool()
    async def count(context: Context, to: int = 3) -> str:
        """Send a progress notification for each number."""
        record("ran", "count")
        for number in range(1, to + 1):
            await context.report_progress(number, to)
        return f"counted to {to}"

    @server.tool()
    async def ask_name(answer: Annotated[Name, Resolve(elicit_name)]) -> str:
        """Ask the client for a name, and greet it."""
        record("ran", "ask_name")
        return f"Hello, {answer.name}"

    @server.tool()
    async def block() -> str:
        """Wait until cancelled."""
        record("ran", "block")
        try:
            await anyio.sleep_forever()
        finally:
            record("cancelled", "block")


def recording_401s(app, record):
    async def wrapped(scope, receive, send):
        async def watch(message):
            if message.get("status") == 401:
                record("refused", scope["method"])
            await send(message)

        await app(scope, receive, watch)

    return wrapped


def sessions_only(app):
    """The SDK picks the era by one header. Without it, its own 2025 transport does the refusing."""

    async def wrapped(scope, receive, send):
        headers = [header for header in scope.get("headers", []) if header != STATELESS_HEADER]
        await app(scope | {"headers": headers}, receive, send)

    return wrapped


def main():
    options, listener = child.start()

    def record(kind, detail):
        with Path(options.folder, "calls.jsonl").open("a") as file:
            file.write(json.dumps([kind, detail]) + "\n")

    auth = AuthSettings(
        issuer_url=options.issuer, resource_server_url=options.url, validate_token_resource=True
    )
    verifier = Introspector(options.issuer)
    server = MCPServer("peer", auth=auth, token_verifier=verifier, log_level="WARNING")
    add_tools(server, record)
    app = server.streamable_http_app(json_response=not options.sse, json_cancel_on_disconnect=True)
    if options.era == "sessions":
        app = sessions_only(app)
    config = uvicorn.Config(recording_401s(app, record), log_level="warning", ws="none")
    uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    main()
