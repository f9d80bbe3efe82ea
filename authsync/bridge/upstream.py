"""The server's side of the bridge.

A request is sent a second time only when the server has said that it did not run it: after a
401, a lost session, or a missing header.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from authsync import launch, results, status
from authsync.bridge import own_headers
from authsync.bridge.calls import Call
from authsync.bridge.connections import Connections
from authsync.bridge.session import Session
from authsync.errors import AuthsyncError, RemoteError
from authsync.flows import health, interruptions
from authsync.flows.account import Account
from authsync.flows.bearer import Bearer
from authsync.model.records import Json
from authsync.remote.http import Http
from authsync.remote.mcp import stateless
from authsync.remote.mcp.client import Client
from authsync.remote.mcp.endpoint import Endpoint, SessionLostError, answers, is_request

Answer = Callable[[Json], None]

_SECOND_OPINION_EVERY = 60
_WIND_DOWN = 2


class Upstream:
    def __init__(self, account: Account, own: Mapping[str, str], to_editor: Answer) -> None:
        self.bearer = Bearer(account, then=_sync_elsewhere)
        self._own, self._to_editor = own, to_editor
        self._endpoint = Endpoint(account.url, self._headers, self._renew)
        self.session = Session(self._endpoint, self.bearer, to_editor)
        self._connections = Connections()
        self._thread = threading.local()  # `call`: the one on whose behalf this thread sends
        self._who: str | None = None
        self._busy: set[object] = set()
        self._asking = threading.Lock()
        self._asked: tuple[str | None, float] = (None, 0)

    def send(self, call: Call, hello: Json | None, answer: Answer) -> None:
        """`hello` is the editor's `initialize`, if it has said one."""
        if is_request(call.message):
            self._follow_account()
        with self._connections.borrow(self.bearer.account) as http:
            if call.method == "initialize":
                self.session.end(self.session.epoch)
                self._exchange(call, http, answer)
            elif hello is None:
                self._exchange(call, http, answer)
            elif is_request(call.message):
                self._ask_in_session(call, hello, http, answer)
            elif self.session.is_real or call.method is None:  # else it has no one to hear it
                self._exchange(call, http, answer)

    def is_back(self) -> bool:
        """Whether a request would now get as far as the server."""
        try:
            self._headers()
            # A token known to be rejected is not worth a rotation a minute.
            self.bearer.account.signed_in()
            with self._own_client() as client, self.bearer.watching():
                client.list_tools()
        except AuthsyncError:
            return False
        return True

    def close(self) -> None:
        """Returns when no rotation is under way, and none can start."""
        interruptions.wait_for_the_rest()
        if held := self.bearer.held:
            account = self.bearer.account
            last = own_headers.beneath(account.headers(held.access_token), self._own)
            with Http(account.network) as http:
                self._endpoint.close(http, last)
        give_up = time.monotonic() + _WIND_DOWN
        while self._busy and time.monotonic() < give_up:  # a new token must get its sync
            time.sleep(0.01)

    def _ask_in_session(self, call: Call, hello: Json, http: Http, answer: Answer) -> None:
        for is_last_try in (False, True):
            self.session.ensure_open(http, hello)
            if call.method == "ping" and not self.session.is_real:
                answer({"jsonrpc": "2.0", "id": call.message["id"], "result": {}})
                return
            epoch = self.session.epoch
            try:
                self._exchange(call, http, answer)
                return
            except SessionLostError:
                call.sent_at = None
                self.session.end(epoch)
                if is_last_try:
                    raise

    def _follow_account(self) -> None:
        """Someone else who signs in under this name must not inherit the session."""
        self._headers()
        who = self.bearer.held.who if self.bearer.held else None
        if who and self._who not in (None, who):
            self.session.end(self.session.epoch)
        self._who = who or self._who

    def _exchange(self, call: Call, http: Http, answer: Answer) -> None:
        message = self.session.dress(call.message)
        tool = str(results.dig(message, "params.name"))
        marks = self._endpoint.marks.get(tool, {})
        mismatch = self._stream(call, message, http, answer, hold_mismatch=True)
        if mismatch is None:
            return
        # The editor had the tool list cached, so we have not seen which arguments are headers.
        call.sent_at = None
        with suppress(RemoteError):
            Client(http, self._endpoint, is_stateless=True).list_tools()
        if self._endpoint.marks.get(tool, {}) == marks:
            answer(mismatch)
        else:
            self._stream(call, message, http, answer, hold_mismatch=False)

    def _stream(
        self, call: Call, message: Json, http: Http, answer: Answer, *, hold_mismatch: bool
    ) -> Json | None:
        """Relay all that the server says to the message, but return a complaint about headers."""
        hold_mismatch &= call.method == "tools/call" and bool(stateless.version_of(message))
        mismatch = None
        with self._on_behalf_of(call), call.using(http):
            for reply in self._endpoint.send(http, message):
                if "method" in reply:
                    self._to_editor(reply)
                elif is_request(message) and answers(reply, message):
                    code = results.dig(reply, "error.code")
                    if hold_mismatch and code == stateless.HEADER_MISMATCH:
                        mismatch = reply
                    else:
                        self._conclude(call, reply, answer)
        return mismatch

    def _conclude(self, call: Call, reply: Json, answer: Answer) -> None:
        account, result = self.bearer.account, reply.get("result")
        succeeded = isinstance(result, dict) and not result.get("isError")
        if succeeded:
            self.session.note(call.message)
        if call.held and succeeded:
            health.answered(account, call.held, accepted=call.method == "tools/call")
        elif call.held:
            said = results.text_of(result) or str(results.dig(reply, "error.message"))
            if results.is_auth_failure(said, account.preset.auth_errors):
                self._get_second_opinion(call.held.digests[0])
        answer(reply)

    def _get_second_opinion(self, token: str) -> None:
        """Refused inside HTTP 200: it may have run, so only the editor's next try can be helped.

        A tool may say such words about some other service, so a probe decides, and not too often.
        """
        from authsync.flows import upkeep  # it brings in sync, which most bridges never need

        with self._asking, suppress(AuthsyncError), self._touching_credentials():
            last_token, at = self._asked
            if token != last_token or time.monotonic() - at > _SECOND_OPINION_EVERY:
                self._asked = token, time.monotonic()
                upkeep.after_refusal(self.bearer.account)

    def _headers(self) -> dict[str, str]:
        with self._touching_credentials():
            held, headers = self.bearer.current()
        if call := getattr(self._thread, "call", None):
            call.depart(held)
        return own_headers.beneath(headers, self._own) if self._own else headers

    def _renew(self, sent: Mapping[str, str], attempt: int) -> bool:
        if call := getattr(self._thread, "call", None):
            call.sent_at = None
        # Some servers refuse the stream of notices to any token, and it is asked for endlessly.
        if call is None and self.session.is_open:
            return self.bearer.renew(sent, attempt, may_rotate=False)
        if call and call.method == "server/discover":
            # Others refuse this hello to any token. Our client knows how to tell the two apart.
            with self._own_client() as client:
                client.connect()
            return self.bearer.renew(sent, attempt, may_rotate=False)
        return self._renew_or_rotate(sent, attempt)

    def _renew_or_rotate(self, sent: Mapping[str, str], attempt: int) -> bool:
        with self._touching_credentials():
            return self.bearer.renew(sent, attempt)

    @contextmanager
    def _own_client(self) -> Iterator[Client]:
        """For our own questions, outside the editor's session."""
        endpoint = Endpoint(self._endpoint.url, self._headers, self._renew_or_rotate)
        with Http(self.bearer.account.network) as http, Client(http, endpoint) as client:
            yield client

    @contextmanager
    def _on_behalf_of(self, call: Call) -> Iterator[None]:
        self._thread.call = call
        try:
            yield
        finally:
            self._thread.call = None

    @contextmanager
    def _touching_credentials(self) -> Iterator[None]:
        self._busy.add(ticket := object())
        try:
            yield
        finally:
            self._busy.discard(ticket)


def _sync_elsewhere(account: Account) -> None:
    """No call should wait for other editors' files, nor should we keep the memory they take."""
    with suppress(OSError):
        if not status.is_locked(account.home.lock("daemon")):  # else it is syncing already
            launch.detach(account.home, "upkeep", account.name, "--sync")
