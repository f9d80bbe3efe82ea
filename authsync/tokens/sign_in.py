"""Getting a profile's first credential: prove the store, get approval, and only then write."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, cast

from authsync.accounts import account as accounts
from authsync.accounts import key_store, registry
from authsync.accounts.account import Account, ServerInfo
from authsync.accounts.drafts import Draft
from authsync.accounts.profile import Profile
from authsync.accounts.secret_commands import Printed
from authsync.base import jwt, threads, urls
from authsync.base.secret import Secret
from authsync.base.tables import Json
from authsync.base.text import plain
from authsync.errors import (
    AuthsyncError,
    RemoteError,
    StoreAbsentError,
    StoreError,
    UnreachableError,
    UsageError,
)
from authsync.remote.oauth.grant import MACHINE_FLOWS, MachineFlow
from authsync.remote.oauth.registration import NoClientError
from authsync.remote.signing import Signer, fixed
from authsync.state import health, place
from authsync.state.table import Home
from authsync.tokens import approval, probe, project_token, sign_out, stored, writer
from authsync.tokens.approval import Approval, ApprovalRequest, Prompter
from authsync.tokens.credentials import Credentials, OldGrant, Secrets, VaultRef
from authsync.tokens.probe import Verdict
from authsync.tokens.vault import Vault

if TYPE_CHECKING:
    from authsync.remote.oauth.keys import Prover

_OLD_GRANTS = 10


@dataclass
class SignedIn:
    account: Account
    credentials: Credentials
    affected: list[str]  # the profiles to sync
    is_new_account: bool
    notes: list[str] = field(default_factory=list)


def with_token(draft: Draft, token: Secret, verdict: Verdict | None = None) -> SignedIn:
    """Store a personal token, or with an empty one no credential. It is tried first.

    A caller that has tried it gives the `verdict`.
    """
    preset, command = draft.account.preset, token.command if isinstance(token, Printed) else None
    draft = draft.changed(lambda it: replace(it, token_command=command))
    token = draft.account.printed_by(command) if command else token

    def taking_a_key(profile: Profile) -> Profile:
        if not token.reveal():
            profile = replace(profile, token_header=None, token_query=None)
        elif not (profile.token_header or profile.token_query):
            header, query = preset.token_header, preset.token_query
            profile = replace(profile, token_header=header, token_query=query)
        return replace(
            profile,
            no_auth=not token.reveal(),
            takes_key=bool(token.reveal()),
            oauth=replace(profile.oauth, dpop=False),
        )

    draft = draft.changed(taking_a_key)
    account, now = draft.account, time.time()
    with Vault(account) as vault:
        prove_key_store(account, token)
        verdict = verdict or probe.run(account, fixed(account.headers(token), account.query(token)))
        if error := verdict.error:
            advice = _advice_on_rejection(account, token)
            if isinstance(error, UnreachableError) and error.status == 403:
                error.fix = f"{advice} A firewall can cause this too. Nothing was changed."
            error.fix = error.fix or f"{advice} Nothing was changed."
            raise error
        who = jwt.who(jwt.claims_of(token.reveal())) or verdict.who
        if draft.keeps_account:
            _refuse_other_account(account, who)
        expires_at = None if command else jwt.expiry(token.reveal(), now, is_new=False)
        credentials = Credentials(account.url, token, now, expires_at, who=who)
        if not (verdict.called or command or account.secrets):
            credentials = _still_in_doubt(account, credentials)
        return _commit(draft, vault, credentials, None, Secrets(), {})


def _still_in_doubt(account: Account, new: Credentials) -> Credentials:
    """Keep the warning about a rejected key that is given again: no tool has run to end it."""
    earlier = stored.find(account.home, account.name)
    if not (earlier and earlier.was_rejected and earlier.store != "command"):
        return new
    is_same = earlier.token_id == new.token_id and urls.same(earlier.url, new.url)
    return replace(new, trouble=earlier.trouble) if is_same else new


def _advice_on_rejection(account: Account, token: Secret) -> str:
    profile = account.profile
    if not token.reveal():
        return "Check the token." if account.secrets else "It needs a credential after all."
    if profile.token_header or profile.token_query or stored.find(account.home, account.name):
        return "Check the token."
    return "Check the token. If it is no Bearer token, name its header with `--token-header`."


def prove_key_store(account: Account, key: Secret | None, *, may_prompt: bool = False) -> None:
    """Raise if a key or secret is to go into a keyring that cannot be written."""
    given = (each for each in (key, *account.secrets.values()) if type(each) is Secret)
    if account.profile.store == "keyring" or any(each.reveal() for each in given):
        key_store.uses_keyring(account.environment, account.profile.store, may_prompt=may_prompt)


def with_approval(
    draft: Draft, prompter: Prompter, given: Secrets, *, may_prompt: bool, is_identity: bool = False
) -> SignedIn:
    """Get a grant by whichever flow fits, and store it."""
    draft = draft.changed(
        lambda it: replace(it, no_auth=False, takes_key=False, token_header=None, token_query=None)
    )
    account = (draft := draft.changed(lambda it: replace(it, token_command=None))).account
    with Vault(account, may_prompt=may_prompt) as vault:
        request = replace(_request(account, vault, given), is_identity=is_identity)
        ref = _proven_store(account, vault)
        is_unasked = ref.store == "file" and account.profile.store == "auto"
        home = account.home
        if is_unasked and not any(_is_in_a_file(home, name) for name in stored.names(home)):
            folder = home.file("secrets")  # said once, not for each profile
            notice = f"There is no OS keyring here, so secrets go in a 0600 file in {folder}."
            request = replace(request, notices=(notice,))
        try:
            approved = _obtain(account, request, prompter)
        except NoClientError as error:
            error.fix = account.preset.sign_in_help or error.fix
            raise
        credentials = _credentials(account, approved)
        caller = approved.caller
        secrets = Secrets(
            approved.tokens.refresh_token,
            caller.secret,
            caller.key,
            caller.prover.secret if caller.prover else None,
            request.secrets.idp_secret if approved.grant.assertion_file else None,
        )
        if draft.keeps_account:
            _revoke_if_other_account(account, credentials, secrets, caller.prover)
        draft = draft.changed(partial(_settled_profile, account, approved))
        signed_in = _commit(draft, vault, credentials, ref, secrets, approved.tokens.reply)
    if caller.prover and not credentials.is_bound:
        signed_in.notes.append("The server did not bind the token to our key, though it was asked.")
    if not (credentials.refreshable or credentials.is_long_lived):
        signed_in.notes.append(
            "The server gave no refresh token: you must sign in when this one ends. Some give"
            " one only with `--param prompt=consent` or `--param access_type=offline`."
        )
    return signed_in


def _revoke_if_other_account(
    account: Account, new: Credentials, secrets: Secrets, prover: Prover | None
) -> None:
    signer = Signer(account.headers(new.access_token), {}, prover=prover if new.is_bound else None)
    try:
        _refuse_other_account(
            account, new.who or probe.run(account, lambda _: [signer], is_asked_for=False).who
        )
    except AuthsyncError:
        for each in sign_out.grants_to_revoke(new, secrets):
            with suppress(RemoteError):
                sign_out.revoke_grant(account, each)
        raise


def _refuse_other_account(account: Account, who: str | None) -> None:
    earlier = stored.find(account.home, account.name)
    if earlier and earlier.who and who not in (None, earlier.who):
        command = health.sign_in_command(account.name, earlier.facts)
        raise AuthsyncError(
            f"{account.name} is for {plain(earlier.who, 80)}, not {plain(who, 80)}, and stays so.",
            f"To change the account, run `{command}`.",
        )


def _obtain(account: Account, request: ApprovalRequest, prompter: Prompter) -> Approval:
    flow = account.oauth.flow
    if flow in MACHINE_FLOWS:
        from authsync.tokens import machine

        return machine.obtain(account, cast(MachineFlow, flow), request)
    return approval.obtain(account, request, prompter)


def name_account(account: Account, who: str) -> None:
    """Record whose an opaque token is, as a tool has told."""
    writer.update(account, lambda latest: replace(latest, who=latest.who or who))


def _proven_store(account: Account, vault: Vault) -> VaultRef:
    """Choose the store. The profile never records the choice: it may go to other machines."""
    if key_store.wants_keyring(account.environment, account.profile.store):
        try:
            vault.prove(ref := vault.blank_ref("keyring"))
            return ref
        except StoreError as error:
            is_absent = isinstance(error, StoreAbsentError)
            if account.profile.store == "keyring" or not (
                is_absent or _is_in_a_file(account.home, account.name)
            ):
                raise
    vault.prove(ref := vault.blank_ref("file"))
    return ref


def _is_in_a_file(home: Home, name: str) -> bool:
    """Whether the profile's present sign-in was made with the file store."""
    with suppress(AuthsyncError):
        found = stored.find(home, name)
        return bool(found and found.vault and found.vault.store == "file")
    return False


def _request(account: Account, vault: Vault, given: Secrets) -> ApprovalRequest:
    scopes, named = account.oauth.scopes, account.profile.scope_preset
    sets = account.preset.scope_presets
    if named is not None and named not in sets:
        known = f"Use {', '.join(sets)}." if sets else "This server has none; use `--scope`."
        raise UsageError(f"There is no scope preset named {plain(named)}.", known)
    if named or (scopes is None and account.preset.default_scope_preset):
        chosen = sets[named or account.preset.default_scope_preset or ""]
        scopes = (*chosen, *(account.profile.oauth.scopes or ()))
    request = ApprovalRequest(scopes, secrets=given)
    earlier = stored.find(account.home, account.name)
    if not (earlier and earlier.grant and urls.same(earlier.url, account.url)):
        return request
    secrets = None
    needs_them = earlier.grant.client.auth_method != "none" or earlier.grant.identity_provider
    if earlier.vault and needs_them and not (given.client_secret or given.client_key):
        with suppress(StoreError):
            secrets = vault.read(earlier.vault)
    provider, settings = earlier.grant.identity_provider, account.oauth
    if secrets and provider and provider.issuer == settings.idp_issuer and not given.idp_secret:
        request = replace(request, secrets=replace(given, idp_secret=secrets.idp_secret))
    # A step-up asks for the old scopes as well, or it would trade one failure for another.
    stepping_up = earlier.wanted_scopes and not _chose_scopes_anew(account)
    extra = (*earlier.scopes, *earlier.wanted_scopes) if stepping_up else ()
    return replace(
        request,
        extra_scopes=extra,
        earlier=earlier.grant,
        earlier_secrets=secrets or Secrets(),
    )


def _chose_scopes_anew(account: Account) -> bool:
    """Whether the scopes were changed: who asks for less gets less, whatever the server wanted."""
    if account.name not in registry.names(account.home):
        return True
    saved, chosen = registry.load(account.home, account.name), account.profile
    return (saved.oauth.scopes, saved.scope_preset) != (chosen.oauth.scopes, chosen.scope_preset)


def _credentials(account: Account, approved: Approval) -> Credentials:
    tokens = approved.tokens
    if tokens.access_token is None:
        raise RemoteError("The token endpoint sent no usable access token.", "Tell its operator.")
    if tokens.is_bound and approved.caller.prover is None:
        raise RemoteError("The server bound the token to a key, unasked.", "Add `--dpop`.")
    earlier = stored.find(account.home, account.name)
    stepped_up = earlier.wanted_scopes if earlier else ()
    claims = jwt.claims_of(tokens.access_token.reveal())
    claims |= jwt.claims_of(tokens.id_token.reveal()) if tokens.id_token else {}
    return Credentials(
        account.url,
        tokens.access_token,
        tokens.obtained_at,
        tokens.expires_at,
        approved.scopes,
        wanted_scopes=tuple(each for each in stepped_up if each in approved.scopes),
        who=jwt.who(claims),
        grant=approved.grant,
        refreshable=bool(tokens.refresh_token or approved.grant.machine_flow),
        is_bound=tokens.is_bound,
        key_id=approved.caller.prover.secret.digest() if approved.caller.prover else None,
        refresh_expires_at=tokens.refresh_expires_at,
    )


def _settled_profile(account: Account, approved: Approval, profile: Profile) -> Profile:
    """Return the profile, with what the sign-in itself has settled."""
    rules = account.preset.project
    if account.oauth.send_resource and approved.grant.resource is None:
        profile = replace(profile, oauth=replace(profile.oauth, send_resource=False))
    if approved.caller.prover:
        profile = replace(profile, oauth=replace(profile.oauth, dpop=True))
    if approved.learnt:
        profile = replace(profile, oauth=replace(profile.oauth, params=approved.learnt))
    offered = str(approved.tokens.reply.get(rules.token_field or "", "")) if rules else ""
    if account.project is None and account.is_project(offered):
        profile = replace(profile, project=offered)
    return profile


def _commit(
    draft: Draft,
    vault: Vault,
    credentials: Credentials,
    ref: VaultRef | None,
    secrets: Secrets,
    reply: Json,
) -> SignedIn:
    """Save the sign-in. Its credentials file comes last: until then, the old one stands whole."""
    account, notes = draft.account, []
    home, name = account.home, account.name
    try:
        credentials = project_token.with_pinned_token(account, credentials, reply)
    except AuthsyncError as error:
        notes.append(f"The token is not for project {account.project}. {error.message}")
    # The timeout is long because an approval must not be thrown away for a busy lock.
    with stored.lock(account, timeout=300), threads.deferred():
        earlier = stored.find(home, name)
        old = earlier.vault if earlier else None
        place.mark(home)
        accounts.save_environment(home, name, account.environment)
        if earlier is None:
            accounts.save_server_info(home, name, ServerInfo(has_answered=False))
        account, affected = draft.save()
        secrets = replace(secrets, old_grants=_old_grants(vault, earlier, credentials, secrets))
        if secrets != Secrets():
            ref = ref or old or vault.blank_ref("file")
            new = vault.reserve(replace(ref, generation=old.generation if old else 0), prove=False)
            vault.fill(new, secrets, file_allowed=account.profile.store != "keyring")
            credentials = replace(credentials, vault=new)
        credentials = replace(credentials, is_imported=draft.takes_secrets)
        if earlier:
            given = (each for each in earlier.token_ids if each not in earlier.issued_ids)
            credentials = replace(
                credentials,
                past_tokens=earlier.token_ids,
                given_tokens=tuple(given) if credentials.grant else (),
                is_imported=draft.takes_secrets or earlier.is_imported,
                unknown=earlier.unknown,
            )
        credentials = writer.save_new(account, credentials)
        with suppress(StoreError):
            vault.drop_all_but(credentials.vault, old)
    for each in secrets.old_grants:
        # Some providers revoke all that one client has of one person. Those wait for the logout.
        if credentials.grant is None or credentials.grant.client.id != each.grant.client.id:
            with suppress(RemoteError):
                sign_out.revoke_grant(account, each)
    if stored.fell_back(account, credentials):
        notes.append("The keyring failed just now; the secrets are in a 0600 file.")
    is_in_file = credentials.store == "file" and credentials.kind == "static"
    if earlier and earlier.key_item and is_in_file and account.profile.store == "auto":
        notes.append("There is no OS keyring in this session, so the key is in a 0600 file.")
    is_new_account = earlier is None or earlier.who != credentials.who
    return SignedIn(account, credentials, affected, is_new_account, notes)


def _old_grants(
    vault: Vault, earlier: Credentials | None, new: Credentials, secrets: Secrets
) -> tuple[OldGrant, ...]:
    """Return the grants that this sign-in replaces, for the logout to revoke."""
    if earlier is None:
        return ()
    found = None
    with suppress(StoreError):
        found = vault.latest(earlier.vault)[1] if earlier.vault else None
    found = found or Secrets()
    grants = (
        found.old_grants
        if earlier.was_ended_by_server
        else sign_out.grants_to_revoke(earlier, found)
    )
    in_use = (secrets.refresh_token, new.access_token)
    return tuple(each for each in grants if each.token not in in_use)[-_OLD_GRANTS:]
