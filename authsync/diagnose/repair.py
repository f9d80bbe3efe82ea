"""`--fix`: the ordinary flows, in order. A step that fails shows again in the second look."""

from __future__ import annotations

import os
from contextlib import suppress

from authsync.bundles import install, receipts
from authsync.daemon import control
from authsync.diagnose.checks import daemon, state, store
from authsync.errors import AuthsyncError
from authsync.flows import account as accounts
from authsync.flows import probe, report, snapshot, sync
from authsync.paths import Home
from authsync.store import locks, profiles, snapshots


def repair(home: Home, names: list[str]) -> None:
    with suppress(AuthsyncError, OSError), locks.held(home, "configs"):
        for path in state.damaged_files(home):
            os.replace(path, f"{path}.damaged")
    for name in names:
        with suppress(AuthsyncError, OSError):
            _profile(home, name)
    with suppress(AuthsyncError):
        sync.run(home, names, sync.Options(restore=True, replace_placeholders=True))
    report.publish(home, profiles.names(home))
    with suppress(AuthsyncError):
        if daemon.is_wanted(home) or control.is_outdated(home):
            control.start(home)
    with suppress(AuthsyncError):
        for receipt in receipts.load(home):
            with suppress(AuthsyncError, OSError):
                if install.problems(receipt):
                    install.reinstall(home, receipt)


def _profile(home: Home, name: str) -> None:
    account = accounts.load(home, name)
    for path in store.exposed_files(account):
        os.chmod(path, 0o600)
    probe.mend(account)
    if snapshot.is_stale(account) or snapshots.load(home, name) is None:
        snapshot.take(account)
