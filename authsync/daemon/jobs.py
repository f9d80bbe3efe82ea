"""Work that runs on a thread of its own, so that nothing slow delays anything else."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

from authsync.daemon.backoff import Backoff
from authsync.errors import AuthsyncError, SignInNeededError, StoreError, UnreachableError
from authsync.log import Log
from authsync.text import plain

# A keyring that refused may have shown a dialog, which must not come back every few seconds.
_STORE_PAUSE = (10, 600)


class Job:
    def __init__(
        self, event: str, backoff: Backoff, log: Log, wake: threading.Event, **fields: str
    ) -> None:
        self._event, self._fields = event, fields
        self._backoff, self._store_backoff = backoff, Backoff(*_STORE_PAUSE)
        self._log, self._wake = log, wake
        self.is_running = False

    @property
    def ready_at(self) -> float:
        return max(self._backoff.ready_at, self._store_backoff.ready_at)

    def is_ready(self, now: float) -> bool:
        waiting = not (self._backoff.is_ready(now) and self._store_backoff.is_ready(now))
        return not (self.is_running or waiting)

    def reset(self) -> None:
        self._backoff.reset()
        self._store_backoff.reset()

    def start(self, work: Callable[[], object]) -> None:
        self.is_running = True
        threading.Thread(target=self._run, args=(work,), daemon=True).start()

    def _run(self, work: Callable[[], object]) -> None:
        try:
            work()
            self.reset()
        except SignInNeededError as error:
            self._backoff.failed(time.time())
            self._log.warning("sign_in.needed", reason=error.reason, **self._fields)
        except Exception as error:  # noqa: BLE001 - the daemon outlives any one fault
            backoff = self._store_backoff if isinstance(error, StoreError) else self._backoff
            asked = error.retry_after if isinstance(error, UnreachableError) else 0
            cause = error.message if isinstance(error, AuthsyncError) else repr(error)
            pause = round(backoff.failed(time.time(), asked), 1)
            self._log.warning(
                f"{self._event}.failed", cause=plain(cause), retry_in=pause, **self._fields
            )
        finally:
            self.is_running = False
            self._wake.set()
