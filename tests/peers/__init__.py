"""Servers that nobody here wrote: django-oauth-toolkit for OAuth, the official SDK for MCP."""

from tests.peers.control import Peers

__all__ = ["Peers"]
