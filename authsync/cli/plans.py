"""The plans of `import` and `setup`, in words that a person can judge."""

from __future__ import annotations

from collections.abc import Iterator

from authsync.accounts.account import Account
from authsync.accounts.profile import Profile
from authsync.base.secret import mask, slots_in
from authsync.base.tables import Json
from authsync.base.text import plain, printable
from authsync.cli import output, views
from authsync.discovery.inventory import Sighting
from authsync.discovery.reading import KEY, Identity
from authsync.errors import AuthsyncError
from authsync.flows.import_plan import Plan, Planned
from authsync.flows.importing import Imported
from authsync.flows.setup import SetupPlan, Wanted


def show_import(plan: Plan) -> None:
    for each in plan.servers:
        output.say(f"{each.name}  {each.target}")
        rows = [["entry", _entry(seen)] for seen in each.sightings]
        rows.append(["plan", _action(each)])
        rows += [["carries", ", ".join(found)] for found in [_carried(each)] if found]
        if each.draft:
            rows += [["tools", line] for line in views.host_policies(each.draft.account.profile)]
            rows.append(["editors", _reach(plan, each, each.draft.account.profile)])
        output.table(rows, indent=2)
        output.say()
    for account, action in _upkeep(plan):
        output.say(f"{account.name}  {account.target}")
        output.table([["plan", action]], indent=2)
        output.say()
    if plan.servers:
        output.explain(_plaintext(plan), indent=0)
    if any(each.added_to for each in plan.servers):
        output.explain("To add no server to an editor that lacks it, use `--no-spread`.", indent=0)


def _upkeep(plan: Plan) -> list[tuple[Account, str]]:
    """Return what is to be done for profiles that have no new entry."""
    new_keys = [(each.account, f"try the new key {each.source}") for each in plan.new_keys]
    return new_keys + [(each.account, "finish writing its entries") for each in plan.unfinished]


def _entry(seen: Sighting) -> str:
    file = seen.file
    kind = f"a plugin of {file.host.name}" if file.cached else file.host.name
    where = f"only in {seen.folder}" if seen.folder else file.path
    return f"{plain(seen.name, 80)} in {kind}{', switched off' if seen.is_off else ''} ({where})"


def _action(planned: Planned) -> str:
    if planned.problem:
        return _skip(planned.problem)
    how = "use its profile" if planned.has_profile else _sign_in(planned.identity)
    return how + ("; stays off" if all(each.is_off for each in planned.sightings) else "")


def _skip(problem: AuthsyncError | None) -> str:
    return f"skip: {problem.message.rstrip('.')}. {problem.fix}".strip() if problem else "skip"


def _sign_in(found: Identity) -> str:
    if found.command:
        more = ", and store its secrets" if found.secrets else ""
        return f"run this command once to prove it{more}"
    if found.missing:
        return "ask for your key" if KEY in found.missing else "ask for its secrets"
    if found.commands:
        return "run its command, and store nothing that it prints"
    if found.secrets and not found.key:
        return "store its secrets, and sign in if asked"
    return "store its key" if found.key else "sign in if asked"


def _carried(planned: Planned) -> list[str]:
    return list(_settings(planned.identity)) if planned.draft else []


def _settings(found: Identity) -> Iterator[str]:
    """Name what reaches the server beside the key. No secret is shown."""
    for name, command in found.commands.items():  # whole, since the person agrees to run it
        yield f"{name or 'the key'} from the command `{printable(mask(command))}`"
    for name, value in found.headers.items():
        yield f"the secret header {name}" if slots_in(value) else plain(f"{name}: {value}", 80)
    for name, value in found.env.items():
        yield plain(f"the secret {name}" if slots_in(value) else f"the variable {name}", 80)
    oauth = found.oauth
    said = {
        "a secret in its URL": slots_in(found.url),
        f"the client {plain(oauth.client_id or '', 60)}": oauth.client_id,
        "its client secret": found.client_secret,
        f"the scopes {plain(' '.join(oauth.scopes or ()))}": oauth.scopes,
        f"the resource {plain(oauth.resource or '')}": oauth.resource,
        f"the CA {found.ca_file}": found.ca_file,
        f"the folder {plain(found.cwd or '')}": found.cwd,
    }
    yield from (text for text, is_there in said.items() if is_there)


def _reach(plan: Plan, planned: Planned, profile: Profile) -> str:
    own = ", ".join(each.name for each in planned.hosts)
    if planned.added_to:
        waits = dict.fromkeys(plan.inventory.unreadable_hosts, " (once its config can be read)")
        added = (each.name + waits.get(each.id, "") for each in planned.added_to)
        return f"{own}; added to {', '.join(added)}"
    return f"{own}, and no other" + ("" if profile.is_everywhere else "; only in that folder")


def _plaintext(plan: Plan) -> str:
    where = "configs that could be read" if plan.inventory.unreadable else "editors' configs"
    said = f"Plaintext secrets in the {where}: {plan.plaintext_before} now"
    said += f", {plan.plaintext_after} afterwards."
    if plan.plaintext_after < plan.plaintext_before:
        said += (
            " The keys go to the OS keyring, or else to a private file. Each config is backed up."
        )
    return said


def import_results(plan: Plan) -> list[Imported]:
    """Return the results of a dry run."""
    return [
        Imported(each.name, each.url, "skipped" if each.problem else "planned", _action(each))
        for each in plan.servers
    ] + [Imported(each.name, each.url, "planned", action) for each, action in _upkeep(plan)]


def import_json(plan: Plan, results: list[Imported]) -> Json:
    """Return what the plan adds to the last event. A failed server's secrets are still there."""
    failed = {each.name for each in results if each.result == "failed"}
    left = sum(
        len(e.plaintext) for p in plan.servers if p.draft and p.name in failed for e in p.sightings
    )
    entries = [
        {
            "name": seen.name,
            "host": seen.file.host.id,
            "path": seen.file.path,
            "folder": seen.folder,
            "profile": each.name,
            "carried": _carried(each),
            "added_to": [host.id for host in each.added_to],
        }
        for each in plan.servers
        for seen in each.sightings
    ]
    return {
        "entries": entries,
        "plaintext": {"before": plan.plaintext_before, "after": plan.plaintext_after + left},
        "unreadable": plan.inventory.unreadable,
    }


def setup_action(wanted: Wanted) -> str:
    if wanted.problem or (server := wanted.server) is None:
        return _skip(wanted.problem)
    policy = server.policy.tightened(wanted.blocked)
    limits = f"; limit its tools ({views.policy(policy)})" if policy.is_active else ""
    if wanted.has_profile:
        return f"use your profile {wanted.profile}{limits}"
    if found := wanted.identity:
        settings = ", ".join(_settings(found))
        return _sign_in(found) + (f", with {settings}" if settings else "") + limits
    scopes = f", for {plain(' '.join(server.scopes))}" if server.scopes else ""
    if wanted.is_for_a_client:
        return f"send the secret of the client {plain(server.client_id, 60)}{scopes}{limits}"
    return ("ask for your key" if server.token_header else f"sign in if asked{scopes}") + limits


def setup_results(plan: SetupPlan) -> list[Imported]:
    """Return the results of a dry run."""
    return [
        Imported(each.name, each.url, "skipped" if each.problem else "planned", setup_action(each))
        for each in plan.servers
    ]
