"""Working out the bytes that one file should have. Nothing is written here."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from authsync.edit import document
from authsync.edit.document import REMOVE, Document
from authsync.edit.values import same
from authsync.errors import FileError
from authsync.flows.sync import delivery, reading, shaping, sites
from authsync.flows.sync.delivery import Delivery, Holder
from authsync.flows.sync.outcome import FilePlan, Finding, FindingKind, Options
from authsync.flows.sync.servers import Servers
from authsync.flows.sync.sites import Site
from authsync.model import urls
from authsync.model.ledger import FileRecord, Placement
from authsync.paths import Home
from authsync.store import foreign, git
from authsync.store.foreign import Content
from authsync.text import unseen_fault


@dataclass(frozen=True)
class Job:
    home: Home
    names: Collection[str]
    holders: Mapping[str, Holder]
    all_profiles: Collection[str]
    options: Options


def backup_path(home: Home, host: str, path: str) -> str:
    place = hashlib.sha256(os.fsencode(path)).hexdigest()[:8]
    return home.file("backups", f"{host}-{place}-{os.path.basename(path).lstrip('.')}")


def plan_file(job: Job, site: Site, record: FileRecord | None) -> FilePlan:
    plan = FilePlan(site.path, site.host, site.cached, record=record)
    try:
        plan.before = plan.after = foreign.read(site.path)
        parsed = document.parse(plan.before.data if plan.before else b"", site.syntax)
        _plan_parsed(job, site, plan, parsed)
    except FileError as error:
        return failed(job, site, replace(plan, record=record), "file", error)
    return plan


def failed(job: Job, site: Site, plan: FilePlan, kind: FindingKind, error: Exception) -> FilePlan:
    """The plan for a file that stays as it is, and why, for each profile that this concerns."""
    record = plan.record
    message, fix = getattr(error, "message", str(error)), getattr(error, "fix", "")
    raw = plan.before.data.lower() if plan.before else b""
    if isinstance(error, document.ParseError | document.EditError):
        hint = unseen_fault(raw[:65536].decode(errors="replace")) if "line" in message else ""
        message = f"{site.path}: {message}.{hint} It was left as it is."
    names = {e.profile for e in record.placements if e.profile in job.holders} if record else set()
    for name, holder in site.wanting.items():  # another vendor's broken plugin is not our matter
        if not site.cached or urls.canonical(holder.account.url).lower().encode() in raw:
            names.add(name)
    findings = [
        Finding(kind, name, site.host.id, site.path, message, fix) for name in sorted(names)
    ]
    return FilePlan(
        site.path, site.host, site.cached, plan.before, plan.before, record, [], findings
    )


def _plan_parsed(job: Job, site: Site, plan: FilePlan, parsed: Document) -> None:
    table = sites.table_path(site, parsed.data)
    [found] = reading.slot(parsed.data, table) or ({},)
    plan.servers = found if isinstance(found, dict) else {}
    projects = parsed.data.get(site.host.config.project_table or "")
    plan.projects = projects if isinstance(projects, dict) else {}
    earlier = plan.record
    servers = Servers(plan, _settled(job, plan), job.options)
    _decide(job, site, servers)
    changes = {
        (*table, entry.name): REMOVE if entry.after is None else entry.after
        for entry in plan.entries
        if entry.after != entry.before
    }
    edited = parsed.changed(changes)
    record = earlier or FileRecord(
        site.host.id,
        site.cached,
        made_table=not reading.slot(parsed.data, table),
        made_folder=not os.path.isdir(os.path.dirname(site.path)),
        original_mode=plan.before.mode if plan.before else None,
    )
    unsettled = tuple(each for each in record.intended if each.profile not in job.holders)
    record = replace(record, placements=tuple(servers.placements.values()), intended=unsettled)
    if record.placements or record.intended:
        plan.needs_backup = earlier is None and plan.before is not None and not servers.recovered
        _keep(plan, record, edited, is_first=earlier is None)
    else:
        plan.record = None
        if changes and plan.before:
            plan.after = _given_back(job.home, plan, record, edited, table)
    if plan.changes and not foreign.is_writable(site.path):
        _read_only(job, site, plan, earlier)


def _settled(job: Job, plan: FilePlan) -> list[Placement]:
    """The ledger's placements, with those of a run that was killed if its write went through."""
    if plan.record is None:
        return []
    settled = {each.entry: each for each in plan.record.placements}
    for each in plan.record.intended:
        holder, entry = job.holders.get(each.profile), plan.servers.get(each.entry)
        if holder and isinstance(entry, dict) and shaping.is_in_force(entry, each, holder):
            settled[each.entry] = each
    return list(settled.values())


def _decide(job: Job, site: Site, servers: Servers) -> None:
    placed = {each.profile for each in servers.placements.values()}
    for name in sorted(job.holders.keys() if job.options.leaving else placed & job.holders.keys()):
        if name not in site.wanting:
            servers.withdraw(job.holders[name])
    if site.cached:
        targets = servers.targets()
        for holder in site.wanting.values():
            if holder.name in targets or holder.canonical_url in targets:
                servers.deliver_to_copy(holder, delivery.delivery_for(holder, site.host))
    elif site.wanting:
        in_git = git.would_commit(site.path, site.env)
        plugins = sites.plugin_entries(site.host, site.env)
        for holder in site.wanting.values():
            shadowed = sites.hiding_plugins(plugins, holder)
            chosen = _user_delivery(site, servers, holder, in_git=in_git)
            servers.deliver(holder, chosen, shadowed, job.all_profiles)


def _user_delivery(site: Site, servers: Servers, holder: Holder, *, in_git: bool) -> Delivery:
    chosen = delivery.delivery_for(holder, site.host)
    if delivery.chosen_mode(holder.account, site.host) == "helper" != chosen.mode:
        servers.find(
            "unsupported", holder, f"{site.host.name} runs no helper, so it gets the bridge."
        )
    if in_git and chosen.with_token:
        chosen = chosen.without_token(site.host, holder)
        servers.find(
            "git", holder, f"git would commit it, so it gets the {chosen.mode} and no token."
        )
    return chosen


def _keep(plan: FilePlan, record: FileRecord, edited: Document, *, is_first: bool) -> None:
    data = edited.to_bytes()
    if plan.before or plan.entries:
        mode = plan.before.mode if plan.before else 0o600
        holds_token = any(k.written == shaping.TOKEN for e in record.placements for k in e.keys)
        if (holds_token or plan.cached) and not foreign.is_private(mode):
            mode = 0o600
        plan.after = Content(data, mode)
    fingerprint = record.fingerprint
    if plan.after and (is_first or (plan.before and plan.before.data != data)):
        untouched = is_first or (plan.before and _fingerprint(plan.before.data) == fingerprint)
        fingerprint = _fingerprint(data) if untouched else None
    plan.record = replace(record, fingerprint=fingerprint)


def _given_back(
    home: Home, plan: FilePlan, record: FileRecord, edited: Document, table: tuple[str, ...]
) -> Content | None:
    """The file once our last entry has gone: the very bytes that it had, if no one else wrote."""
    assert plan.before  # noqa: S101 - it had entries
    if record.made_table and reading.slot(edited.data, table) == ({},):
        edited = edited.changed({table: REMOVE})
    if _fingerprint(plan.before.data) == record.fingerprint:
        if record.original_mode is None and not edited.data:
            return None
        original = sites.read_quietly(backup_path(home, record.host, plan.path), edited.syntax)
        if original and same(original.data, edited.data) and record.original_mode is not None:
            return Content(original.to_bytes(), record.original_mode)
    return Content(edited.to_bytes(), plan.before.mode)


def _read_only(job: Job, site: Site, plan: FilePlan, earlier: FileRecord | None) -> None:
    shape = site.host.config
    plan.leave_alone(earlier)
    kept = []
    for entry in plan.entries:
        bridged = entry.before and reading.target_of(entry.before, shape) == entry.profile
        if entry.placement and (bridged or entry.before == entry.after):  # it works as it stands
            mode = "bridge" if bridged else entry.placement.mode
            kept.append(
                replace(entry, after=entry.before, placement=replace(entry.placement, mode=mode))
            )
            continue
        snippet, fix = None, "Make it writable, then run the command again."
        if entry.placement and not site.cached:
            pasted = shaping.running(shape, job.holders[entry.profile].command("bridge"))
            snippet = _snippet(site, entry.name, pasted | shape.defaults)
            fix = "Make it writable, or put this token-free entry where the file comes from."
        message = f"{site.path} is read-only. It was left as it is."
        plan.findings.append(
            Finding("read-only", entry.profile, site.host.id, site.path, message, fix, snippet)
        )
    plan.entries = kept


def _snippet(site: Site, name: str, entry: dict[str, object]) -> str:
    if site.syntax != "toml":
        return json.dumps({site.host.config.servers: {name: entry}})
    return (
        document.parse(b"", "toml").changed({(site.host.config.servers, name): entry}).text.strip()
    )


def _fingerprint(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
