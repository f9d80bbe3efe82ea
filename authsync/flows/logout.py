"""Signing out: revoke the grant, take back what we wrote, and forget the profile."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from authsync.accounts import account as accounts
from authsync.accounts import registry
from authsync.accounts.account import Account
from authsync.accounts.presets import Preset
from authsync.accounts.profile import Profile
from authsync.configs import foreign, ledger, projects, sync
from authsync.configs.outcome import Options, Outcome
from authsync.discovery.inventory import Sighting
from authsync.discovery.reading import Identity
from authsync.errors import AuthsyncError, UsageError
from authsync.flows import attempts, carry, daemon_control, keys
from authsync.flows.keys import Orphans
from authsync.state import files, locks, repository, status, table
from authsync.state.table import Home
from authsync.tokens import identity, secrets, sign_out, status_file, stored
from authsync.tokens.sign_out import SignedOut

_LEAVING = Options(leaving=True)
_REMOVING = Options(leaving=True, removing=True)
_ORPHANED = "Its imported key has no entry to go back to."
_LOCKS_AT_ONCE = 100  # macOS lets a process open 256 files


@dataclass
class LoggedOut(SignedOut):
    configs: Outcome = field(default_factory=Outcome)


Logouts = dict[str, LoggedOut | AuthsyncError]


def logout(home: Home, name: str, *, force: bool = False) -> LoggedOut:
    """Log out. It is safe to repeat: whatever is needed to finish stays until it is finished."""
    result = _logout_together(home, [name], force=force)[name]
    if isinstance(result, AuthsyncError):
        raise result
    return result


@dataclass
class Removed:
    logout: LoggedOut
    saved_in: str | None  # the file that has the user's own entries now
    left: list[Sighting]  # entries for its server that were not the profile's


def remove(home: Home, name: str, *, force: bool = False) -> Removed:
    """Log out, and save the user's own entries instead of giving them back."""
    account = _account(home, name)
    result = _logout_together(home, [name], force=force, options=_REMOVING)[name]
    if isinstance(result, AuthsyncError):
        raise result
    is_saved = any(file.displaced for file in result.configs.files)
    if is_saved:  # the key is in the saved entries, so that is no news
        result.warnings = [each for each in result.warnings if not each.startswith(_ORPHANED)]
    target = Identity(account.url, command=account.profile.command, env=account.profile.env).target
    left = [e for e in carry.users_entries(home).sightings if e.identity.target == target]
    return Removed(result, home.replaced_values if is_saved else None, left)


def require(home: Home, name: str) -> None:
    """Raise unless there is something of that name to log out of."""
    try:
        _account(home, name)
    except UsageError as error:
        found = (e for e in carry.users_entries(home).sightings if e.name == name)
        if paths := dict.fromkeys(each.file.path for each in found if not each.file.cached):
            error.fix = (
                f"The entry of that name in {', '.join(paths)} is not authsync's."
                f" Delete it there, or first run `authsync import {name}`."
            )
        raise


def _logout_together(
    home: Home, names: list[str], *, force: bool, options: Options = _LEAVING
) -> Logouts:
    """Revoke each grant, write each config once, and then forget each profile."""
    results: Logouts = {}
    leaving: list[tuple[Account, LoggedOut]] = []
    with ExitStack() as held:
        for name in names:
            with _recording_failure(results, name):
                account, outcome = _account(home, name), LoggedOut()
                attempts.end_unattended_sign_in(account)
                held.enter_context(stored.lock(account))
                registry.refuse_newer(home, name)
                if not leaving:  # a newer ledger or a moved home stops us before any revocation
                    with locks.hold(home, "configs"):
                        known = ledger.load(home)
                outcome.warnings += keys.fetch_for_logout(account, known, force=force)
                if not secrets.twin_of(home, name):
                    sign_out.revoke(account, outcome, force=force)
                leaving.append((account, outcome))
                results[name] = outcome
        if not leaving:
            return results
        configs = sync.run(home, [account for account, _ in leaving], options)
        orphans = Orphans(home, configs)
        for account, outcome in leaving:
            outcome.configs = configs.of(account.name)
            with _recording_failure(results, account.name):
                _forget(account, outcome, orphans)
    leaving[-1][1].warnings += keys.clear_keyring(home)
    status_file.publish(home, [account.name for account, _ in leaving])
    for account, outcome in leaving:
        _leave_unused_identities(home, outcome, force=force)
        with suppress(AuthsyncError):
            status_file.note_sign_in(home, account.name, None)
    leaving[-1][1].warnings += _stop_unneeded_daemon(home)
    return results


def _stop_unneeded_daemon(home: Home) -> list[str]:
    """Stop the daemon once no profile is left. Return what failed."""
    try:
        if not registry.names(home):
            daemon_control.stop(home)
    except AuthsyncError as error:
        return [str(error)]
    return []


@contextmanager
def _recording_failure(results: Logouts, name: str) -> Iterator[None]:
    try:
        yield
    except AuthsyncError as error:
        results[name] = error


def _forget(account: Account, outcome: LoggedOut, orphans: Orphans) -> None:
    home, name = account.home, account.name
    files.remove(home.serve_key(name))
    projects.drop_unused_excludes(account)
    if not outcome.configs.failed and orphans.keep(account):
        outcome.warnings.append(f"{_ORPHANED} A copy is in {home.replaced_values}.")
    if not outcome.can_retry:
        sign_out.drop_secrets(account, outcome)
    if not outcome.configs.failed and not outcome.failures:
        if outcome.can_retry:
            accounts.remove_but_keep_network(account)
        else:
            registry.remove(home, name)


def _leave_unused_identities(home: Home, outcome: LoggedOut, *, force: bool) -> None:
    """The last of a company's servers takes the sign-in to its identity provider along."""
    for unused in identity.unused(home):
        inner = logout(home.identities(), unused, force=force)
        outcome.warnings += (f"At the identity provider: {each}" for each in inner.warnings)
        outcome.failures += inner.failures


def _account(home: Home, name: str) -> Account:
    """Load the account, or make do: a broken profile must not keep someone signed in."""
    if not os.path.exists(home.profile(name)) and name in status.read(home)["profiles"]:
        status_file.publish(home, [name])  # all that a logout killed at its very end has left to do
    if not os.path.exists(home.profile(name)) and name not in ledger.leftovers(home):
        registry.require(home, name)
    try:
        return accounts.load(home, name)
    except AuthsyncError:
        credentials = stored.find(home, name)
        url = credentials.url if credentials else ledger.load(home).urls().get(name)
        if url is None:
            raise
        profile = Profile(url, allow_http=True) if url else Profile(command=(name,), no_auth=True)
    return Account(home, name, profile, Preset(name), accounts.environment(home, name))


@dataclass
class Uninstalled:
    logouts: Logouts
    failures: list[str]
    is_done: bool
    kept: list[str]  # files that may hold the only copy of a value of the user's


def logout_all(home: Home, *, force: bool) -> Logouts:
    """Log out of every profile. One that fails does not keep the others signed in."""
    names = registry.names(home)
    results: Logouts = {}
    if not names:
        daemon_control.stop(home)
    for start in range(0, len(names), _LOCKS_AT_ONCE):
        results |= _logout_together(home, names[start : start + _LOCKS_AT_ONCE], force=force)
    for name in ledger.leftovers(home).keys() - results.keys():
        results |= _logout_together(home, [name], force=force)
    return results


def uninstall(home: Home, remove_plugins: Callable[[], list[str]], *, force: bool) -> Uninstalled:
    """Log out of everything, and remove our service and files. `remove_plugins` lists failures."""
    failures = []
    try:
        daemon_control.uninstall_service(home)
    except AuthsyncError as error:
        failures.append(str(error))
    daemon_control.stop(home)
    logouts = logout_all(home, force=force)
    daemon_control.stop(home)  # an editor may have revived it meanwhile
    failures += remove_plugins() + keys.clear_keyring(home)
    is_done = not (failures or registry.names(home) or ledger.leftovers(home))
    for folder in filter(os.path.isdir, repository.approvals(home)):  # of a killed `setup --write`
        for file in projects.files_to_share(folder, os.environ):
            foreign.remove_leftover(file.path)
    kept = _erase(home) if is_done and os.path.isdir(home.state) else []
    return Uninstalled(logouts, failures, is_done, kept)


def _erase(home: Home) -> list[str]:
    """Delete our state. Return the files that stay because they may hold a user's value."""
    state = Path(home.state)
    kept = {path for row in table.ROWS if row.kept for path in state.glob(row.pattern)}
    precious = {
        e for row in table.ROWS if row.kept and row.is_secret for e in state.glob(row.pattern)
    }
    if ledger.was_damaged(home):
        precious.update(state.glob("backups/*"))
    with locks.hold(home, "configs"):
        tops = {row.pattern.partition("/")[0] for row in table.ROWS if not row.kept}
        tops.add(files.temporary_name("*"))
        for top in [path for each in tops for path in state.glob(each)]:
            for path in sorted((top, *top.rglob("*")), reverse=True):
                if path.is_file() and path not in kept and path not in precious:
                    files.remove(str(path))
                elif path.is_dir() and not any(path.iterdir()):
                    path.rmdir()
    return sorted(map(str, precious))
