"""A small MCP client for Streamable HTTP, in both protocol eras."""
