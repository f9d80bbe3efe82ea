"""OAuth 2.1 as MCP uses it, with the device flow of RFC 8628."""
