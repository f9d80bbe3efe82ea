"""An OAuth server and an MCP server in one, on loopback, made of the standard library alone."""

from authsync.demo.server.app import DemoServer

__all__ = ["DemoServer"]
