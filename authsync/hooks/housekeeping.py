"""The events that only set background work going: config-edited and session-end."""

from __future__ import annotations

import os

from authsync.hooks.context import Answer, Context


def decide(context: Context) -> Answer:
    edited = context.field("file")
    for name, profile in context.profiles.items():
        settings = profile.get("hooks", {})
        if context.event == "session-end":
            if settings.get("usage_log") and settings.get("usage_upload"):
                context.upkeep(name, "--upload-usage")
        elif context.is_on("sync", profile):
            ours = map(os.path.basename, profile.get("delivered", {}).get("files", ()))
            if not isinstance(edited, str) or edited.endswith(("mcp.json", *ours)):
                context.upkeep(name, "--sync")
    return Answer()
