"""A stdio MCP server that relays to the remote one with the current token."""
