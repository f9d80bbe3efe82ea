"""Connecting to servers: sign in, prove the credential, sync the editors, start the daemon.

`authorize`, `add`, `import` and `setup` all come here. Nothing in it needs a terminal: the caller
gives a `Person`, who may be at one or behind an editor.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from authsync.accounts import account as accounts
from authsync.accounts import drafts, key_store, registry
from authsync.accounts.account import Account
from authsync.accounts.drafts import Draft
from authsync.accounts.key_store import Kept
from authsync.accounts.profile import Profile
from authsync.base.frozen import frozen
from authsync.base.secret import Secret
from authsync.base.text import plain
from authsync.capabilities import changes, fetching, gate, snapshots
from authsync.capabilities.dispatchers import catalog
from authsync.configs import ledger, planner, sync
from authsync.configs.delivery import Login
from authsync.configs.outcome import Options, Outcome, SyncJob
from authsync.discovery.reading import KEY
from authsync.errors import AuthsyncError, BusyError, RejectedError, ScopeError, SignInNeededError
from authsync.flows import attempts, daemon_control, rotation, sign_in_again, upkeep
from authsync.flows.attempts import Person
from authsync.remote.http import Http
from authsync.remote.mcp.client import McpClient
from authsync.remote.oauth import browser, device, discovery
from authsync.remote.oauth.discovery import NoOAuthError
from authsync.remote.oauth.grant import MACHINE_FLOWS, Grant, OAuthClient
from authsync.remote.signing import fixed
from authsync.state import health, launch, status
from authsync.state.table import Home
from authsync.tokens import approval, identity, probe, secrets, sign_in, status_file, stored
from authsync.tokens.approval import Prompter
from authsync.tokens.credentials import Credentials, Secrets
from authsync.tokens.probe import Verdict
from authsync.tokens.sign_in import SignedIn
from authsync.tokens.source import TokenSource, TokenStore


@frozen
class Request:
    """One server to connect to. With no `key` it is signed in to by OAuth, if it has that."""

    draft: Draft
    key: Secret | None = None  # an empty one stands for "no credential"
    read_secrets: Callable[[], Secrets] = Secrets  # the OAuth client's
    asks_for: tuple[str, ...] = ()  # secrets by name, or KEY; those that are missing are added
    offers_key: bool = False  # if the server turns out to have no OAuth
    keeps_sign_in: bool = False  # if the profile has one that works
    needs_proof: bool = False  # unless the server answers through us, no config is written
    in_background: bool = False  # so a failure is recorded for whoever started us
    is_unattended: bool = False  # no one asked for it


@frozen
class Connected:
    signed_in: SignedIn
    verdict: Verdict


@dataclass
class Connections:
    """How each request ended, by its profile's name, and what the editors were given."""

    connected: dict[str, Connected] = field(default_factory=dict)
    failed: dict[str, AuthsyncError] = field(default_factory=dict)
    configs: Outcome = field(default_factory=Outcome)
    has_daemon: bool = False


def connect(
    home: Home, requests: Sequence[Request], person: Person, options: Options
) -> Connections:
    """Sign in to each server and prove it, then write the editors' configs once for all.

    One failure does not stop the rest. After Ctrl-C, those that are ready are still delivered.
    """
    result = Connections()
    try:
        for number, request in enumerate(requests, 1):
            account = request.draft.account
            if len(requests) > 1:
                person.note(f"[{number}/{len(requests)}] {account.name}: {account.target}")
            try:
                result.connected[account.name] = _sign_in_and_prove(request, person)
            except AuthsyncError as error:
                result.failed[account.name] = error
    finally:
        if result.connected:
            _deliver(home, result, person, options)
    return result


def _sign_in_and_prove(request: Request, person: Person) -> Connected:
    account = request.draft.account
    registry.refuse_unsavable(account.profile)  # now, rather than with a grant in hand
    pin = registry.begins_pinning(account.home, account.name, account.profile)
    with attempts.sign_in_lock(account, takes_over=not request.is_unattended):
        if account.profile.is_local:
            return run_once(_with_answers(request, person)[0], pin=pin)
        wanted = _scopes_to_ask_for(account) if request.is_unattended else set()
        with attempts.announcing(
            account,
            person,
            is_unattended=request.is_unattended,
            in_background=request.in_background,
        ) as prompter:
            signed_in = _sign_in(request, person, prompter)
        if lacking := wanted.difference(signed_in.credentials.scopes):
            # Or each call that needs them would ask again.
            failure = {"error": f"It did not grant {plain(' '.join(sorted(lacking)))}.", "fix": ""}
            status_file.note_sign_in(account.home, account.name, failure | {"was_shown": "yes"})
    verdict = snapshot_and_verify(signed_in, pin=pin)
    if verdict.error and request.needs_proof:
        raise verdict.error
    return Connected(signed_in, verdict)


def _scopes_to_ask_for(account: Account) -> set[str]:
    """Return the scopes that an unattended sign-in is to add. Raise if it is not due at all."""
    if sign_in_again.is_done(account):
        raise BusyError(f"{account.name} is signed in already.")
    if not status.may_start_sign_in(status.read(account.home), account.name, for_a_call=True):
        raise BusyError(f"{account.name} was asked to sign in a short while ago.")
    earlier = stored.find(account.home, account.name)
    return earlier.missing_scopes if earlier else set()


def _sign_in(request: Request, person: Person, prompter: Prompter) -> SignedIn:
    draft, given = request.draft, request.read_secrets()
    if request.keeps_sign_in:
        with suppress(SignInNeededError):
            (store := TokenStore(draft.account)).require_signed_in()
            account, affected = draft.save()
            return SignedIn(account, store.read().credentials, affected, is_new_account=False)
    draft, key = _with_answers(request, person)
    if key is not None:
        return with_token(draft, key)
    if _may_need_no_token(draft.account):
        with suppress(RejectedError, ScopeError):
            return with_token(draft, Secret(""))
    # A model has seen an unattended sign-in's code, so anyone may have approved it.
    draft = replace(draft, keeps_account=request.is_unattended)
    try:
        return with_approval(draft, prompter, given, may_prompt=person.can_answer)
    except NoOAuthError as error:
        if (key := _key_instead(request, person, error)) is None:
            raise
    sign_in.prove_key_store(draft.account, key, may_prompt=True)
    return with_token(draft, key)


def _key_instead(request: Request, person: Person, error: NoOAuthError) -> Secret | None:
    """Ask for a key where there is no OAuth. A new URL may be a typo, so one may decline."""
    account = request.draft.account
    earlier = stored.find(account.home, account.name)
    if not person.can_answer or (earlier and earlier.grant):
        return None
    if earlier and health.takes_a_key(earlier.facts):
        return person.ask_secrets(account, [KEY])[KEY]
    if not request.offers_key:
        return None
    person.note(f"{error.message} {account.preset.sign_in_help or ''}".rstrip())
    error.message = "No key was given."
    return person.offer_key(account)


def _with_answers(request: Request, person: Person) -> tuple[Draft, Secret | None]:
    """Ask for the secrets that are wanted or missing. Return the draft with them, and the key."""
    draft = request.draft
    names = list(dict.fromkeys((*request.asks_for, *draft.account.missing_secrets)))
    answers = person.ask_secrets(draft.account, names) if names else {}
    key = answers.pop(KEY, request.key)
    draft = draft.with_secrets(answers)
    if key is None and (command := draft.account.profile.token_command):
        key = draft.account.printed_by(command)
    sign_in.prove_key_store(draft.account, key, may_prompt=person.can_answer)
    return draft, key


def run_once(draft: Draft, *, pin: bool = False) -> Connected:
    """Prove a local server and take its snapshot, in one run. If it fails, nothing is saved."""
    account, unsigned = draft.account, fixed({})
    with McpClient(account.network, account.transport(), unsigned) as client:
        client.connect()
        listed = client.list_tools() if "tools" in client.session.capabilities else []
        verdict = probe.run(account, unsigned, using=client)
    if verdict.error and verdict.is_rejection and account.name in registry.names(account.home):
        command = drafts.authorize_command(account)
        verdict.error.fix = f"Nothing was changed. To give another secret, run `{command}`."
    signed_in = with_token(draft, Secret(""), verdict)
    fetching.keep(TokenSource(signed_in.account), listed, client.session)
    if pin:
        changes.approve(account.home, account.name)
    signed_in.notes += gate.policy_warnings(signed_in.account)
    return Connected(signed_in, verdict)


def _may_need_no_token(account: Account) -> bool:
    """Whether the secrets in its URL or headers may be all the credential that it needs."""
    if not account.profile.secret_names or account.oauth.client_id or account.oauth.flow:
        return False
    earlier = stored.find(account.home, account.name)
    return earlier is None or (earlier.kind == "none" and not earlier.trouble)


def _deliver(home: Home, result: Connections, person: Person, options: Options) -> None:
    ready = [each.signed_in for each in result.connected.values()]
    names = list(dict.fromkeys(name for each in ready for name in each.affected))
    if person.can_answer and not options.replace_on:
        options = replace(options, replace_on=_ask_consent(home, names, person, options))
    result.configs = sync.run(home, names, options)
    tidy_keys(home, names)
    for each in ready:
        # With no editor to keep fresh and no grant to keep alive, it would have nothing to do.
        has_work = each.credentials.kind != "machine" or result.configs.placed(each.account.name)
        if has_work and each.account.profile.daemon and launch.daemon_allowed():
            try:
                daemon_control.start(home)
            except AuthsyncError as error:
                each.notes.append(str(error))
            break
    result.has_daemon = daemon_control.is_running(home)


def tidy_keys(home: Home, names: list[str]) -> None:
    """Take the keyring's keys out of our copies of configs, and delete those that no one uses."""
    for name in names:
        with suppress(AuthsyncError):  # `diagnose` finds what is left
            keys = secrets.keys_of(accounts.load(home, name))
            if kept := [each for each in keys if isinstance(each, Kept)]:
                ledger.seal(home, name, kept)
    with suppress(AuthsyncError):  # they stay listed, for the next time
        key_store.sweep(home)


def _ask_consent(home: Home, names: list[str], person: Person, options: Options) -> list[str]:
    """Ask about each credential of the user's that is in the way. Return the hosts agreed to."""
    agreed = []
    for finding in sync.plan(home, names, options).findings:
        if finding.kind != "consent" or finding.host is None:
            continue
        if person.confirm(f"{finding.message} Replace it until logout?"):
            agreed.append(finding.host)
        else:
            registry.update(home, finding.profile, partial(_excluding, finding.host))
    return agreed


def _excluding(host: str, profile: Profile) -> Profile:
    return replace(profile, exclude=(*profile.exclude, host))


def with_token(draft: Draft, token: Secret, verdict: Verdict | None = None) -> SignedIn:
    """Try a key and store it. Where the user's entries had the old one, this one goes back."""
    replacing = rotation.before(draft.account, token)
    draft = replace(draft, keeps_account=draft.keeps_account and replacing.old_works)
    signed_in = sign_in.with_token(draft, token, verdict)
    rotation.pass_on(replacing, signed_in)
    return _forget_other_account(signed_in)


def with_approval(
    draft: Draft,
    prompter: Prompter,
    given: Secrets | None = None,
    *,
    may_prompt: bool = False,
) -> SignedIn:
    """Sign in by OAuth, or with no credential if the server has no OAuth and needs none."""
    given = given or Secrets()
    if draft.account.oauth.flow == "enterprise":
        draft = identity.with_identity(draft, prompter, given, may_prompt=may_prompt)
    replacing = rotation.before(draft.account, None)
    try:
        signed_in = sign_in.with_approval(draft, prompter, given, may_prompt=may_prompt)
    except NoOAuthError as error:
        if error.is_open and not _is_known_to_need_a_credential(draft.account):
            with suppress(RejectedError, ScopeError):
                return with_token(draft, Secret(""))
        error.fix = draft.account.preset.sign_in_help or error.fix
        raise
    rotation.pass_on(replacing, signed_in)
    return _forget_other_account(signed_in)


def _is_known_to_need_a_credential(account: Account) -> bool:
    """Whether it has one, or a call was refused without one. A listing would not show that."""
    earlier, profile = stored.find(account.home, account.name), account.profile
    was_refused = earlier and earlier.was_rejected and not profile.secret_names
    return bool(was_refused or (earlier and not profile.no_auth))


def _forget_other_account(signed_in: SignedIn) -> SignedIn:
    if signed_in.is_new_account:  # what one account may do says nothing about another
        snapshots.remove(signed_in.account.home, signed_in.account.name)
    return signed_in


def snapshot_and_verify(signed_in: SignedIn, *, pin: bool = False) -> Verdict:
    """Take the snapshot, approve it if `pin`, and prove the token. The caller syncs afterwards."""
    account = signed_in.account
    source = TokenSource(account)
    upkeep.learn_protocol(source)
    try:
        catalog.clear_server_cache(source)
        fetching.take(source, afresh=True)
        if pin:
            changes.approve(account.home, account.name)
        signed_in.notes += gate.policy_warnings(account)
    except AuthsyncError as error:
        signed_in.notes.append(f"No capability snapshot was taken. {error.message}")
    try:
        verdict = source.verify(control=True, insist=True)
    except AuthsyncError as error:
        return Verdict("failed", error.message, error)
    if verdict.error is None:  # even if its list of tools was of no use
        accounts.save_server_info(
            account.home, account.name, replace(account.server_info, has_answered=True)
        )
    if verdict.who:
        sign_in.name_account(account, verdict.who)
    signed_in.credentials = stored.load(account)
    return verdict


@frozen
class Preview:
    account: Account
    flow: str
    configs: Outcome
    is_guess: bool  # the server publishes no sign-in, and only trying would show if it has one


def preview(account: Account, *, has_key: bool, no_auth: bool) -> Preview:
    has_key = has_key or bool(account.profile.token_command)
    given = "none" if no_auth or account.profile.is_local else "token" if has_key else None
    flow, is_guess = (given, False) if given else _flow(account)
    account = replace(account, profile=replace(account.profile, no_auth=flow == "none"))
    grant = None if flow in ("none", "token") else Grant(OAuthClient(""), "", "")
    stand_in = Credentials(account.url, Secret("a-token"), 0, grant=grant)
    logins = {account.name: Login(account, stand_in, signed_in=True)}
    job = SyncJob(
        account.home,
        [account.name],
        logins,
        registry.names(account.home),
        Options(restore=True),
        [],
    )
    plans = planner.plan_files(job, ledger.load(account.home))
    return Preview(account, flow, Outcome([each for _, each in plans]), is_guess)


def _flow(account: Account) -> tuple[str, bool]:
    """Return the flow that a sign-in would try, and whether its endpoints are only a guess."""
    settings = account.oauth
    if settings.flow in MACHINE_FLOWS:
        return str(settings.flow), False
    with Http(account.oauth_network) as http:
        asked = approval.fetch_challenge(account) if settings.discovery else None
        try:
            server = discovery.discover(http, account.endpoint, settings, asked)
        except NoOAuthError as error:
            if error.is_open and not _is_known_to_need_a_credential(account):
                return "none", False
            raise
        is_guess = not (server.metadata or settings.token_endpoint)
        if settings.flow != "browser" and device.find_endpoint(http, server):
            return "device", is_guess
    browser.require_support(server, settings)
    return "browser", is_guess
