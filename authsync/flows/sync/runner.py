"""Running a sync: under the lock, the ledger first, then each file once."""

from __future__ import annotations

import json
import math
import os
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace

from authsync import status
from authsync.errors import AuthsyncError, SignInNeededError
from authsync.flows import account as accounts
from authsync.flows import report
from authsync.flows.account import Account
from authsync.flows.sync import planner, shaping, sites
from authsync.flows.sync.delivery import Holder
from authsync.flows.sync.outcome import FilePlan, Finding, Options, Outcome
from authsync.flows.sync.planner import Job
from authsync.flows.sync.sites import Site
from authsync.hosts import catalog
from authsync.model.ledger import FileRecord, Ledger
from authsync.model.records import Json
from authsync.paths import Home
from authsync.status import DamagedFileError
from authsync.store import files, foreign, locks, profiles
from authsync.text import plain

_ATTEMPTS = 5
_AS_THE_DAEMON = Options()


def plan(home: Home, names: Iterable[str | Account], options: Options = _AS_THE_DAEMON) -> Outcome:
    outcome = Outcome()
    job = _job(home, names, options, outcome)
    ledger = load_ledger(home)
    outcome.files = [each for _, each in _plans(job, ledger)]
    return outcome


def plan_when_idle(home: Home, names: list[str]) -> Outcome:
    """A plan that does not mistake the moment between a rotation and its sync for drift."""
    for _ in range(10):
        outcome = plan(home, names)
        just_rotated = any(_age(home.credentials(name)) < 2 for name in names)
        busy = just_rotated and any(status.is_locked(home.lock(e)) for e in ("daemon", "configs"))
        if not (busy and any(file.changes for file in outcome.files)):
            break
        time.sleep(0.2)
    return outcome


def _age(path: str) -> float:
    return abs(time.time() - os.path.getmtime(path)) if os.path.exists(path) else math.inf


def run(home: Home, names: Iterable[str | Account], options: Options = _AS_THE_DAEMON) -> Outcome:
    outcome = Outcome()
    with locks.held(home, "configs"):
        job = _job(home, names, options, outcome)  # the token is read inside the lock
        writer = _Writer(job, load_ledger(home))
        plans = _plans(job, writer.ledger)
        writer.prepare(each for _, each in plans)
        try:
            outcome.files = [writer.apply(site, each) for site, each in plans]
        finally:
            writer.save()
        report.publish(home, job.names, _delivered(outcome, job.holders))
    return outcome


def load_ledger(home: Home) -> Ledger:
    """A damaged one counts as empty: our entries can be told by what they hold."""
    try:
        return files.load_record(Ledger, home.ledger) or Ledger()
    except DamagedFileError:
        return Ledger()


def carried_headers(account: Account, host_id: str) -> dict[str, str]:
    """The headers that the user had in the entry which the bridge replaced on this host."""
    path = (catalog.get(host_id).config.headers,)
    for record in load_ledger(account.home).files.values():
        for placement in record.placements if record.host == host_id and not record.cached else ():
            for change in placement.keys if placement.profile == account.name else ():
                if change.path == path and change.old and isinstance(change.old[0], dict):
                    return shaping.carried_headers(change.old[0])
    return {}


def _job(home: Home, names: Iterable[str | Account], options: Options, outcome: Outcome) -> Job:
    holders, asked = {}, []
    for given in names:
        asked.append(name := given if isinstance(given, str) else given.name)
        try:
            account = accounts.load(home, given) if isinstance(given, str) else given
            holder = _holder(account, options, outcome)
        except AuthsyncError as error:
            outcome.general.append(Finding("profile", name, None, None, error.message, error.fix))
            continue
        if holder.credentials or options.leaving:
            holders[name] = holder
    return Job(home, asked, holders, frozenset(profiles.names(home)), options)


def _holder(account: Account, options: Options, outcome: Outcome) -> Holder:
    if options.leaving:
        with suppress(DamagedFileError):
            if held := account.stored():
                return Holder(account, held.logged_out())
        return Holder(account, None)
    try:
        return Holder(account, account.signed_in(hopeful=True), signed_in=True)
    except SignInNeededError as error:
        outcome.general.append(
            Finding("sign-in", account.name, None, None, error.message, error.fix)
        )
    with suppress(SignInNeededError):
        return Holder(account, account.credentials())
    return Holder(account, None)


def _plans(job: Job, ledger: Ledger) -> list[tuple[Site, FilePlan]]:
    found = sites.find(job.holders, ledger, leaving=job.options.leaving)
    plans = [(site, planner.plan_file(job, site, ledger.files.get(site.path))) for site in found]
    for site, each in plans:
        if site.path in job.options.skip:
            each.leave_alone(ledger.files.get(site.path))
    return plans


class _Writer:
    def __init__(self, job: Job, ledger: Ledger) -> None:
        self.ledger = ledger
        self._job = job
        self._settled = dict(ledger.files)  # as the files really are
        self._ahead: dict[str, FileRecord] = {}  # as they may be in a moment

    def prepare(self, plans: Iterable[FilePlan]) -> None:
        """Back up, and note what is about to be written, before any of it is."""
        for plan in plans:
            known = self._settled.get(plan.path)
            if plan.needs_backup and plan.before:
                files.write_private(self._backup(plan), plan.before.data)
            if plan.displaced:
                self._save_displaced(plan)
            if (
                plan.record
                and plan.changes
                and plan.record.placements != (known and known.placements)
            ):
                base = known or replace(plan.record, placements=())
                intended = (*plan.record.intended, *plan.record.placements)
                self._ahead[plan.path] = replace(base, intended=intended)
        self.save()

    def apply(self, site: Site, plan: FilePlan) -> FilePlan:
        foreign.remove_leftover(site.path)
        try:
            plan = self._write(site, plan) if plan.changes else plan
        except (AuthsyncError, OSError) as error:
            self._ahead.pop(site.path, None)
            unchanged = replace(plan, record=self._settled.get(site.path))
            return planner.failed(self._job, site, unchanged, "write", error)
        self._ahead.pop(site.path, None)
        if plan.entries and not site.cached:  # it parses, so a crash has not left it half written
            files.remove(self._backup(plan) + ".in-place")
        known = self._settled.pop(site.path, None)
        if plan.record:
            self._settled[site.path] = plan.record
        elif known:
            self._clear_away(plan, known)
        return plan

    def save(self) -> None:
        ledger = Ledger(self._settled | self._ahead)
        if ledger != self.ledger:
            files.save_record(self._job.home.ledger, ledger)
            self.ledger = ledger

    def _write(self, site: Site, plan: FilePlan) -> FilePlan:
        lock = None if site.cached else site.host.config.lock
        holders = self._job.holders.values()
        in_place = any(site.host.id in each.account.profile.in_place for each in holders)
        with ExitStack() as held:
            if lock:
                held.enter_context(
                    foreign.host_lock(lock.kind, site.host.path(lock.path, site.env))
                )
            for attempts_left in reversed(range(_ATTEMPTS)):
                try:
                    if plan.changes:
                        backup = self._backup(plan) + ".in-place"
                        foreign.replace(
                            site.path, plan.before, plan.after, backup=backup, in_place=in_place
                        )
                    break
                except foreign.ChangedMeanwhileError:
                    if not attempts_left:
                        raise
                    plan = planner.plan_file(self._job, site, self._settled.get(site.path))
                    self.prepare([plan])
        return plan

    def _clear_away(self, plan: FilePlan, known: FileRecord) -> None:
        if known.cached:
            files.remove(self._backup(plan))
        if known.made_folder and plan.after is None:
            with suppress(OSError):  # only if it is empty
                os.rmdir(os.path.dirname(plan.path))

    def _backup(self, plan: FilePlan) -> str:
        return planner.backup_path(self._job.home, plan.host.id, plan.path)

    def _save_displaced(self, plan: FilePlan) -> None:
        """A value that someone put in our entry is replaced, but never simply lost."""
        path = self._job.home.file("backups", "replaced-values.jsonl")
        known = foreign.read(path)
        lines = known.data.decode(errors="replace").splitlines()[-99:] if known else []
        lines += [
            json.dumps({"at": round(time.time()), **each}, default=str) for each in plan.displaced
        ]
        files.write_private(path, "\n".join([*lines, ""]).encode())


def _delivered(outcome: Outcome, names: Iterable[str]) -> dict[str, Json]:
    """What hooks need to know: our entries' names and files, and what is wrong with them."""
    found: dict[str, Json] = {name: {"entries": {}, "files": [], "problems": []} for name in names}
    for file in outcome.files:
        for entry in file.entries:
            if entry.placement:
                known = found[entry.profile]["entries"].setdefault(file.host.id, {})
                known[entry.name] = entry.placement.mode
                found[entry.profile]["files"] += [] if file.cached else [file.path]
                # A host may join names so that acme-admin's tools look like those of acme.
                longer = [e for e in file.servers if e.startswith(entry.name) and e != entry.name]
                known |= {each: None for each in longer if each not in known}
        for finding in file.findings:
            if finding.status != "ok" and finding.kind != "kept":
                problem = {"host": finding.host, "message": plain(finding.message, 300)}
                found[finding.profile]["problems"].append(problem)
    return found
