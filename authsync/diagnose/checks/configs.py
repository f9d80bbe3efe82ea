"""Each config and cached copy, beside what a sync would make of it."""

from __future__ import annotations

import os
from collections.abc import Iterator

from authsync.diagnose.subject import FIX, Check, Status, Subject
from authsync.flows.sync import FilePlan, reading
from authsync.flows.sync.outcome import Entry
from authsync.text import count, plain


def run(subject: Subject) -> Iterator[Check]:
    name, sound_copies = subject.account.name, 0
    for file in subject.plan.files:
        kind = "cached-copy" if file.cached else "config"
        findings = [e for e in file.findings if e.profile == name and e.status != "ok"]
        for each in findings:
            status: Status = "fail" if each.kind == "placeholder" else each.status
            yield Check(kind, status, each.message, each.fix, file.host.id)
        for entry in (each for each in file.entries if each.profile == name):
            faults = list(_faults(subject, file, entry))
            for status, fault in faults:
                yield Check(kind, status, f"{file.path} {fault}.", FIX, file.host.id)
            if entry.placement and not (faults or findings):
                sound_copies += file.cached
                if not file.cached:
                    message = f"{file.path} is in line ({entry.placement.mode})."
                    yield Check(kind, "ok", message, host=file.host.id)
    if sound_copies:
        yield Check("cached-copy", "ok", f"{count(sound_copies, 'cached plugin file')} in line.")


def _faults(subject: Subject, file: FilePlan, entry: Entry) -> Iterator[tuple[Status, str]]:
    if file.before and file.after and file.before.mode != file.after.mode and entry.before:
        yield "fail", f"can be read by other users (mode {file.before.mode:04o})"
    if entry.before == entry.after:
        return
    if entry.before is None:
        yield "fail", f"has no entry for {entry.profile}"
    elif entry.after is None or entry.placement is None:
        yield "warn", f"still has our entry {plain(entry.name)}, which no longer belongs there"
    else:
        yield _drift(subject, file, entry)


def _drift(subject: Subject, file: FilePlan, entry: Entry) -> tuple[Status, str]:
    shape, before, after = file.host.config, entry.before or {}, entry.after or {}
    has, wants = reading.authorization(before, shape), reading.authorization(after, shape)
    is_ours = reading.is_our_token(has, subject.holder)
    command = reading.command_of(before) or reading.helper_of(before, shape)
    if is_ours and any(each.kind == "git" for each in file.findings):
        return "fail", "holds a token, and git tracks it or would add it"
    if command and not os.path.exists(command[0]):
        return "fail", f"runs {plain(command[0])}, which has gone"
    if has is not None and reading.is_blank(has):
        return "fail", "holds an empty Bearer"
    if has and reading.is_placeholder(has):
        return "fail", "holds a placeholder in place of the token"
    if has and not wants and entry.placement and entry.placement.mode == "helper":
        return "fail", "holds a static Authorization header, which overrides the helper"
    if has and wants and has != wants:
        return "fail", "holds an old token" if is_ours else "holds an old or unknown token"
    if not has and not command:
        return "fail", "has an entry with no credential"
    keys = sorted(key for key in {*before, *after} if before.get(key) != after.get(key))
    return "warn", f"is out of date in {plain(', '.join(keys))}"
