"""The secret store: can it be written, does it hold the refresh token, is it private?"""

from __future__ import annotations

import os
from collections.abc import Iterator

from authsync.diagnose.subject import FIX, Check, Subject
from authsync.flows.account import Account
from authsync.store import foreign
from authsync.store.vault import Vault, fell_back


def exposed_files(account: Account) -> list[str]:
    home, name = account.home, account.name
    paths = (
        home.credentials(name),
        home.secrets(name, 0),
        home.secrets(name, 1),
        home.environment(name),
        home.ledger,
    )
    return [e for e in paths if os.path.exists(e) and not foreign.is_private(os.stat(e).st_mode)]


def run(subject: Subject) -> Iterator[Check]:
    account = subject.account
    for path in exposed_files(account):
        yield Check("store", "fail", f"{path} can be read by other users.", FIX)
    with account.lock(), Vault(account.home, account.name, account.environment) as vault:
        ref = account.credentials().vault
        vault.prove(ref or vault.blank_ref("file"))
        if ref is None:
            yield Check("store", "ok", "The token is in a private file; there is no other secret.")
        elif vault.latest(ref)[1] is None:
            yield Check(
                "store", "fail", f"The {ref.store} store has lost the secrets.", subject.sign_in
            )
        elif fell_back(account.home, account.name, ref):
            message = "The keyring failed once, so the refresh token is in a 0600 file."
            yield Check("store", "warn", message, f"Run `authsync refresh {account.name}`.")
        else:
            where = "the OS keyring" if ref.store == "keyring" else "a private file"
            yield Check("store", "ok", f"The secrets are in {where}, which can be written.")
