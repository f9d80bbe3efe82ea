"""Changing a profile without a new sign-in: its choices, its name, and whether it is in use."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from authsync import hosts
from authsync.accounts import account as accounts
from authsync.accounts import registry
from authsync.accounts.account import Account
from authsync.accounts.profile import OTHER_HOSTS
from authsync.accounts.registry import Change
from authsync.capabilities import changes, fetching, gate
from authsync.capabilities.dispatchers import project
from authsync.configs import ledger, sync
from authsync.configs.outcome import Claim, Finding, Options, Outcome
from authsync.errors import AuthsyncError, UsageError
from authsync.flows import attempts, logout, report, tokens, upkeep
from authsync.hosts import definitions
from authsync.state import files, formats
from authsync.state.formats import DamagedFileError
from authsync.state.table import Home, check_name
from authsync.tokens import secrets, status_file, stored
from authsync.tokens.source import TokenSource


def preview_change(home: Home, names: list[str], change: Change, options: Options) -> Outcome:
    """Plan the sync that `change_and_sync` would make."""
    subjects: dict[str, str | Account] = {name: name for name in names}
    for account in report.readable(home, names):
        registry.refuse_unsavable(profile := change(account.profile))
        known = replace(account.environment, known_hosts=tuple(hosts.ids()))
        subjects[account.name] = replace(account, profile=profile, environment=known)
    return sync.plan(home, subjects.values(), options)


def change_and_sync(
    home: Home, names: list[str], change: Change, options: Options, *, record_env: bool
) -> tuple[Outcome, list[str]]:
    """Change these profiles, and bring the configs in line. Also return the policy's warnings."""
    affected, warnings = dict.fromkeys(names), []
    for account in report.readable(home, names):
        name, source = account.name, TokenSource(account)
        registry.refuse_unsavable(profile := change(account.profile))
        if registry.begins_pinning(home, name, profile):
            fetching.take(source)
            changes.approve(home, name)
        affected |= dict.fromkeys(registry.update(home, name, change))
        accounts.move_secrets_out(replace(account, profile=profile))
        warnings += gate.policy_warnings(replace(account, profile=profile))
        warnings += (
            f"A limit for {definitions.get(host).name} alone holds once you restart it."
            for host in profile.host_tools.keys() - {*account.profile.host_tools, OTHER_HOSTS}
        )
        if record_env:
            accounts.save_environment(home, name, accounts.current_environment(home, name))
        accounts.learn_hosts(home, name)
        with suppress(AuthsyncError):  # what is wrong with the token is for `status` to say
            source.renew_if_due()
            if upkeep.is_protocol_untried(source.account):
                upkeep.learn_protocol(source)
    return sync.run(home, affected, options), warnings


def rename(home: Home, old: str, new: str) -> Outcome:
    """Rename a profile, and its entries where they stand. A run that was cut short is finished."""
    if accounts.renamed_to(home, check_name(old)) != check_name(new):
        account = accounts.load(home, old)
        if secrets.twin_of(home, new) == old:  # a copy that a killed run has left
            logout.logout(home, new)
        others = {*registry.names(home), *ledger.leftovers(home)}
        if new.lower() in map(str.lower, others):
            raise UsageError(f"There is already a profile {new}.", "Choose another name.")
        _refuse_clashes(account, new)
        if (trial := sync.plan(home, [account], Options(leaving=True))).failed:
            return Outcome(general=[each for each in trial.findings if each.status == "fail"])
        _move_files(account, new)
    outcome = sync.run(home, [new])
    failures = logout.logout(home, old).failures if secrets.twin_of(home, old) else []
    for failure in failures:
        again = f"Run `authsync rename {old} {new}` again."
        outcome.general.append(Finding("write", new, None, None, failure, again))
    if not failures:
        registry.remove(home, old)
    status_file.publish(home, [old, new])
    return outcome


def _move_files(account: Account, new: str) -> None:
    home, renamed = account.home, replace(account, name=new)
    with attempts.sign_in_lock(account), stored.lock(account), stored.lock(renamed):
        registry.refuse_newer(home, account.name)
        registry.copy_files(home, account.name, new)
        accounts.save_environment(home, new, replace(account.environment, former_name=account.name))
        secrets.rename(account, renamed)


def disable(home: Home, name: str) -> Outcome:
    """Take a profile out of the editors. Its grant is kept alive, and it can still be called."""
    registry.update(home, name, lambda it: replace(it, disabled=True))
    return sync.run(home, [name])


def enable(home: Home, name: str) -> Outcome:
    """Put a disabled profile back into the editors."""
    registry.update(home, name, lambda it: replace(it, disabled=False))
    claims: dict[tuple[str, str], Claim] = {}
    # Format 2 gave the user's entries back while a profile was disabled, and listed them here.
    with suppress(DamagedFileError, TypeError, ValueError, KeyError):
        paused = formats.PAUSED.read(home.paused(name)) or {"entries": []}
        claims = dict.fromkeys(map(tuple, paused["entries"]), Claim(name))
    with suppress(AuthsyncError):
        TokenSource(accounts.load(home, name)).renew_if_due()
    outcome = sync.run(home, [name], Options(restore=True, claims=claims))
    if not outcome.failed:
        files.remove(home.paused(name))
    return outcome


def _refuse_clashes(account: Account, new: str) -> None:
    for file, entry in sync.plan(account.home, [account]).placed(account.name):
        if (
            entry.placement
            and entry.placement.created
            and new in file.servers
            and entry.name != new
        ):
            raise UsageError(f"{file.path} has another server named {new}.", "Choose another name.")


def pin_project(account: Account, chosen: str | None) -> Outcome:
    source = tokens.source_for(account)
    project.pin(source, chosen)
    outcome = sync.run(account.home, [account.name])
    with suppress(AuthsyncError):  # it is marked stale then
        fetching.take(tokens.source_for(accounts.reload(account)), afresh=True)
    return outcome
