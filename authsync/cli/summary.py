"""What `authorize`, `import` and `setup` say at the end: who, where, the proof, what to reload."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import asdict

from authsync.base.tables import Json
from authsync.base.text import count
from authsync.capabilities import cost, snapshots
from authsync.cli import output, views
from authsync.configs import delivery, projects
from authsync.configs.outcome import Entry, FilePlan, Outcome
from authsync.flows import report
from authsync.flows.connect import Preview
from authsync.flows.importing import Imported
from authsync.hosts import definitions
from authsync.state import claims, launch
from authsync.state.table import Home
from authsync.tokens.probe import Verdict
from authsync.tokens.sign_in import SignedIn

_UNCONFIRMED = "Where it keeps its servers has not been confirmed."
_WITH_A_KEY = "With a key, each editor gets the bridge. If it has a sign-in after all:"
_FLOWS = {
    "device": "be signed in to by device code",
    "browser": "be signed in to in the browser",
    "client-credentials": "be signed in to as a client",
    "jwt-bearer": "be signed in to with the workload's assertion",
    "enterprise": "be signed in to through the identity provider",
    "token": "get the key from stdin",
    "command": "get the key from its command",
    "none": "need no sign-in",
}


def show(
    signed_in: SignedIn, configs: Outcome, verdict: Verdict, *, daemon: bool, as_json: bool
) -> None:
    account, credentials = signed_in.account, signed_in.credentials
    totals = report.editor_totals(account.home, [account.name])
    advice = _advice(signed_in, configs, daemon=daemon)
    notes = [*signed_in.notes, *advice, *views.warnings_of(totals)]
    snapshot = snapshots.summary(account.home, account.name)
    if as_json:
        event = {
            "event": "authorized",
            "ok": not configs.failed and verdict.outcome != "failed",
            "profile": account.name,
            **views.target_json(account.profile),
            "who": credentials.who,
            "scopes": credentials.scopes,
            "expires_at": views.moment(credentials.expires_at),
            "store": credentials.store,
            "verified": verdict.outcome == "verified",
            "probe": verdict.message,
            "total_actions": snapshot and snapshot.total_actions,
            "daemon": daemon,
            "notes": notes,
        } | views.totals_json(totals)
        output.say_json(event | views.outcome_json(configs), one_line=True)
        return
    who = f" as {credentials.who}" if credentials.who else ""
    said = f"Signed in to {account.name}{who}. The token {views.expiry(credentials)}."
    if account.profile.is_local:
        said = f"{account.name} is ready: {account.target}"
    elif account.profile.no_auth:
        needs = "Its secrets are all that it needs" if account.secrets else "It needs no sign-in"
        said = f"Added {account.name}. {needs}."
    output.verdict("ok", said)
    entries = configs.placed(account.name)
    _show_places(entries)
    views.show_findings(configs.findings)
    _show_verdict(account.name, verdict)
    if own := cost.of(account):
        amount = views.tools_and_tokens(own.offered, own.tokens)
        output.verdict("ok", f"It offers {amount}: `authsync capabilities {account.name}`")
    views.show_totals(totals)
    for note in notes:
        output.verdict("warn", note)
    if changed := {
        file.host.name: file.host.delivery.reload for file, e in entries if e.before != e.after
    }:
        output.say("\nEditors that are open now need a nudge:")
        output.table([[name, step] for name, step in changed.items()], indent=4)


def show_briefly(signed_in: SignedIn, configs: Outcome, verdict: Verdict) -> None:
    """Give one of many servers a line, and more only for what is wrong."""
    account = signed_in.account
    editors = dict.fromkeys(file.host.name for file, _ in configs.placed(account.name))
    output.verdict("ok", f"{account.name} is in {', '.join(editors) or 'no editor'}.")
    views.show_findings(configs.findings)
    if verdict.outcome != "verified":
        _show_verdict(account.name, verdict)
    for note in (*signed_in.notes, *_advice(signed_in, configs, daemon=True)):
        output.verdict("warn", note)


def show_preview(preview: Preview, *, as_json: bool) -> None:
    account, configs = preview.account, preview.configs
    if as_json:
        about: Json = {"event": "dry_run", "ok": True, "profile": account.name}
        about |= views.target_json(account.profile)
        output.say_json(about | {"flow": preview.flow} | views.outcome_json(configs), one_line=True)
        return
    if preview.is_guess:
        output.say(f"{account.name} at {account.target} publishes no sign-in, and may need a key.")
        output.say(_WITH_A_KEY)
    else:
        output.say(f"{account.name} at {account.target} would {_FLOWS[preview.flow]}.")
    _show_places(configs.placed(account.name))
    views.show_findings(configs.findings)
    output.say("Nothing was changed.")


def _show_places(entries: list[tuple[FilePlan, Entry]]) -> None:
    rows = [
        [file.host.name, entry.placement.mode, file.path + views.entry_name(entry)]
        for file, entry in entries
        if entry.placement and not file.cached
    ]
    if copies := sum(file.cached for file, _ in entries):
        rows.append(["Plugin caches", "", count(copies, "cached file")])
    output.table(rows, indent=4)


def _is_new(home: Home, hint: str) -> bool:
    """Return True only the first time: a hint that is repeated is no longer read."""
    return claims.claim(home, f"hint-{hint}", seconds=math.inf)


def _show_verdict(name: str, verdict: Verdict) -> None:
    if verdict.outcome == "verified":
        output.verdict("ok", f"Verified: {verdict.message}")
    elif verdict.outcome == "unverified":
        fix = f"Name a tool with `authsync diagnose {name} --probe TOOL`."
        output.verdict("warn", f"Unverified: {verdict.message} {fix}")
    else:
        fix = (verdict.error and verdict.error.fix) or "Run `authsync diagnose`."
        output.verdict("fail", f"The test call failed. {verdict.message} {fix}")


def _advice(signed_in: SignedIn, configs: Outcome, *, daemon: bool) -> list[str]:
    account, credentials = signed_in.account, signed_in.credentials
    sync = f"authsync sync {account.name}"
    placed = [(f, e.placement) for f, e in configs.entries(account.name) if e.placement]
    advice = [
        f"{message} {fix}"
        for file, entry in configs.placed(account.name)
        for message, fix in (() if file.cached else projects.shadows(file, entry))
    ]
    if account.profile.disabled:
        advice.append(
            f"It is disabled. To use it in the editors, run `authsync enable {account.name}`."
        )
    elif not placed and (absent := account.environment.absent_hosts):
        names = ", ".join(definitions.get(each).name for each in absent)
        advice.append(f"It is for {names}, not found here. To add an editor: `{sync} --host HOST`.")
    elif not (placed or configs.findings or credentials.kind == "machine"):
        advice.append(f"No editor was found. Once there is one, run `{sync}`.")
    frozen = {
        f.host.id: f.host.name for f, each in placed if each.mode == "header" and not f.cached
    }
    is_short = credentials.refreshable and not credentials.is_long_lived
    if frozen and is_short and _is_new(account.home, "reload"):
        advice.append(
            f"{', '.join(frozen.values())} may need a reload after each rotation."
            f" The bridge avoids that: `{sync} --delivery {next(iter(frozen))}=bridge`."
        )
    cautions = {file.host.cache.caution for file, _ in placed if file.cached}
    advice += [
        f"{e} If so, run `{sync} --no-cache-copies`."
        for e in cautions
        if e and _is_new(account.home, "cached-copy")
    ]
    for host in definitions.all_hosts():
        left_out = host.is_opt_in and host not in delivery.hosts_of(account)
        if (
            left_out
            and host.id not in account.profile.exclude
            and host.is_found(account.environment.paths)
            and _is_new(account.home, host.id)
        ):
            why = _UNCONFIRMED if host.unconfirmed else host.delivery.why
            advice.append(f"{host.name} was left out. {why} To add it: `{sync} --host {host.id}`.")
    if credentials.refreshable and frozen and not daemon:
        advice.append("No daemon runs, so those headers will go stale: `authsync daemon start`.")
    if launch.is_throwaway_install():
        advice.append(
            "authsync runs from a temporary install, so the path that editors were given will"
            f" vanish. Install it for good, then run `{sync} --record-env`."
        )
    return advice


def show_imported(
    results: list[Imported],
    command: str,
    *,
    as_json: bool,
    ok: bool = True,
    about: Json | None = None,
    home: Home | None = None,
) -> int:
    """Show how `import` or `setup` went, or would go, and return the exit code."""
    tally = Counter(each.result for each in results)
    ok &= bool(tally["planned"]) or not (tally["failed"] or tally["skipped"])
    imported = [each.name for each in results if each.result == "imported"]
    totals = report.editor_totals(home, imported) if home and imported else []
    if as_json:
        for each in (each for each in results if each.result == "imported"):
            event = {
                "event": "authorized",
                "ok": True,
                "profile": each.name,
                "url": each.url or None,
            }
            output.say_json(event, one_line=True)
        servers = [asdict(each) | {"url": each.url or None} for each in results]
        event = {"event": "imported", "ok": ok, "servers": servers}
        output.say_json(event | views.totals_json(totals) | (about or {}), one_line=True)
    elif results and not tally["planned"]:
        for each in results:
            level = {"imported": "ok", "skipped": "warn"}.get(each.result, "fail")
            output.verdict(level, f"{each.name}: {each.message}")
            for note in each.notes:
                output.verdict("warn", note, indent=2)
        views.show_totals(totals)
        for warning in views.warnings_of(totals):
            output.verdict("warn", warning)
        step = "Restart the editors that are open." if tally["imported"] else ""
        step += f" Run `authsync {command}` again for those that failed." if tally["failed"] else ""
        verb = "Imported" if command == "import" else "Set up"
        said = f"{verb} {tally['imported']} of {count(len(results), 'server')}."
        output.say(f"\n{said} {step.strip()}".rstrip())
    return int(not ok)
