"""The server that a test scenario signs in to: the demo's, with a user who always approves."""

from __future__ import annotations

from contextlib import suppress

from authsync.demo.server import DemoServer


class ApprovingServer(DemoServer):
    def approve_waiting(self) -> None:
        for sign_in in list(self.state.sign_ins.values()):
            with suppress(LookupError):  # decided already
                self.approve(sign_in.user_code)
