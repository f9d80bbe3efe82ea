"""Taking over the editors' servers: sign in, prove, and only then write."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from authsync.accounts import account as accounts
from authsync.accounts import drafts
from authsync.accounts.account import Account
from authsync.accounts.profile import Profile
from authsync.base.frozen import frozen
from authsync.base.text import plain
from authsync.configs.outcome import Options
from authsync.errors import AuthsyncError, RemoteError, UnreachableError
from authsync.flows import carry, connect
from authsync.flows.attempts import Person
from authsync.flows.connect import Connections, Request
from authsync.flows.import_plan import Plan, Planned
from authsync.state.table import Home
from authsync.tokens import stored
from authsync.tokens.sign_in import SignedIn


@frozen
class Imported:
    name: str
    url: str
    result: Literal["imported", "skipped", "failed", "planned"]
    message: str
    notes: tuple[str, ...] = ()


def take_over(
    home: Home,
    plan: Plan,
    person: Person,
    change: Callable[[Profile], Profile] = lambda it: it,
    plan_again: Callable[[], Plan] | None = None,
) -> list[Imported]:
    """Import the plan's servers. One that fails leaves its entries as they were.

    A sign-in takes time. A server whose entry was edited meanwhile is planned once more.
    """
    requests = [each.request() for each in plan.new_keys]
    requests += (Request(each, keeps_sign_in=True) for each in plan.unfinished)
    claims = carry.claims(plan.inventory.sightings, None)
    for each in plan.servers:
        if each.draft:
            draft = each.draft.changed(change)
            requests.append(carry.request(draft, each.identity, has_profile=each.has_profile))
            claims |= carry.claims(each.sightings, each.name)
    done = connect.connect(home, requests, person, Options(claims=claims))
    results = {
        each.account.name: result_of(done, each.account, f"it has the new key {each.source}.")
        for each in plan.new_keys
    }
    for account in (each.account for each in plan.unfinished):
        results[account.name] = result_of(done, account, "its last run is finished.")
    results |= {each.name: _result(done, each) for each in plan.servers}
    edited = {each.profile for each in done.configs.findings if each.kind == "changed"}
    if edited and plan_again:
        agreed = {(e.file.path, e.entry, p.url) for p in plan.servers for e in p.sightings}
        again = plan_again()
        servers = [
            each
            for each in again.servers
            if all((e.file.path, e.entry, each.url) in agreed for e in each.sightings)
            and not edited.isdisjoint((each.name, *each.names))
        ]
        again = Plan(servers, again.inventory)
        results |= {each.name: each for each in take_over(home, again, person, change)}
    return list(results.values())


def skipped(name: str, url: str, problem: AuthsyncError) -> Imported:
    reason = problem.message.rstrip(".")
    reason = reason if reason.startswith("authsync") else reason[:1].upper() + reason[1:]
    return Imported(name, url, "skipped", f"{reason}. {problem.fix}".strip())


def _result(done: Connections, planned: Planned) -> Imported:
    name = planned.name
    if planned.draft is None:
        assert planned.problem  # noqa: S101 - it has one or the other
        return skipped(name, planned.url, planned.problem)
    editors = dict.fromkeys(file.host.name for file, _ in done.configs.placed(name))
    # The plan has named each config that cannot be read.
    readable = [e for e in done.configs.files if all(each.kind != "file" for each in e.findings)]
    done = replace(done, configs=replace(done.configs, files=readable))
    result = result_of(done, planned.draft.account, f"now in {', '.join(editors) or 'no editor'}.")
    taken = {(file.path, e.name) for file, e in done.configs.entries(name) if e.placement}
    left = [each for each in planned.sightings if (each.file.path, each.entry) not in taken]
    if left and result.result == "imported":
        where = f"{left[0].file.path}: the entry {plain(left[0].name)} was left as it is."
        return Imported(name, planned.url, "failed", f"{where} See `authsync diagnose {name}`.")
    return result


def result_of(done: Connections, account: Account, where: str) -> Imported:
    """Sum up one server's part in a connection. `where` ends the sentence of a success."""
    name, url = account.name, account.url
    if error := done.failed.get(name):
        return Imported(name, url, "failed", f"{error}{_way_on(account, error)}")
    own = (each for each in done.configs.findings if each.profile == name)
    if failure := next((each for each in own if each.status == "fail"), None):
        return Imported(name, url, "failed", f"{failure.message} {failure.fix}".strip())
    verdict, signed_in = done.connected[name].verdict, done.connected[name].signed_in
    notes = [*signed_in.notes, *same_user_notes(signed_in)]
    is_verified = verdict.outcome == "verified"
    proof = "Verified" if is_verified else f"Unverified ({verdict.message.rstrip('.')})"
    return Imported(name, url, "imported", f"{proof}, and {where}", tuple(notes))


def same_user_notes(signed_in: SignedIn) -> list[str]:
    """Say if a second profile for a server was approved by the first one's user.

    A browser that is still signed in to the first account approves without asking which.
    """
    account, who = signed_in.account, signed_in.credentials.who
    if not (who and signed_in.is_new_account and signed_in.credentials.grant):
        return []
    others = (e for e in accounts.on_url(account.home, account.endpoint) if e != account.name)
    same = [e for e in others if (it := stored.find(account.home, e)) and it.who == who]
    if not same or signed_in.credentials.kind == "machine":
        return []
    again = f"run `authsync authorize {account.name} --no-browser`"
    fix = f"For another account, {again} and open the link in a private window."
    return [f"{account.name} is the same user as {', '.join(same)}. {fix}"]


def _way_on(account: Account, error: AuthsyncError) -> str:
    """A server's refusal may advise an option, and only `authorize` has those."""
    if account.profile.is_local:
        return (
            f" It was tried in {account.profile.cwd or account.own_folder}; its entry is as it was."
        )
    if not isinstance(error, RemoteError) or isinstance(error, UnreachableError):
        return ""
    return f" Options for the sign-in go with `{drafts.authorize_command(account)}`."
