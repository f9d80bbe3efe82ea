"""Talking to servers. Nothing here knows a file."""
