"""What holds for every generated config, in each syntax."""

import copy
import json
import random
import re
import tomllib

import pytest

from authsync.edit.document import REMOVE, EditError, ParseError, parse
from tests.edit.generators import KEYS, comments_in, jsonc_config, random_value, toml_config

ROUNDS = 300
ENTRY = {"url": "https://acme.example/mcp", "headers": {"Authorization": "Bearer old-token"}}

pytestmark = pytest.mark.parametrize("syntax", ["json", "jsonc", "toml"])


def servers_key(syntax):
    return "mcp_servers" if syntax == "toml" else "mcpServers"


def configs(syntax, entry=None):
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        if syntax == "toml":
            yield rng, toml_config(rng, entry=entry)
        else:
            yield rng, jsonc_config(rng, strict=syntax == "json", entry=entry)


def canonical(data):
    """Text that is equal for equal data, tells True from 1, and does not mind NaN."""
    return json.dumps(data, sort_keys=True, default=repr)


def reference_data(raw, syntax):
    """What a reader that shares no code with ours makes of the bytes."""
    text = raw.decode("utf-8-sig")
    if syntax == "toml":
        return tomllib.loads(text)
    if syntax == "jsonc":
        tokens = re.findall(r'(?s)"(?:\\.|[^"\\])*"|//[^\r\n]*|/\*.*?\*/|[\w.+-]+|[^ \t\r\n]', text)
        tokens = [token for token in tokens if not token.startswith(("//", "/*"))]
        text = " ".join(
            token
            for token, following in zip(tokens, [*tokens[1:], ""], strict=False)
            if token != "," or following not in ("}", "]")
        )
    return json.loads(text if text.strip(" \t\r\n") else "{}")


def tables(data, path=()):
    yield path, data
    for key, value in data.items():
        if isinstance(value, dict):
            yield from tables(value, (*path, key))


def random_changes(rng, data):
    """Some changes to `data`, and the data that they should lead to."""
    changes, expected = {}, copy.deepcopy(data)
    for _ in range(rng.randint(1, 6)):
        parent, table = rng.choice(list(tables(expected)))
        key = rng.choice([*table, *table, rng.choice(KEYS), "fresh"])
        if (*parent, key) in changes:
            continue
        if rng.random() < 0.4:
            changes[(*parent, key)] = REMOVE
            table.pop(key, None)
        else:
            table[key] = random_value(rng)
            changes[(*parent, key)] = copy.deepcopy(table[key])
    return changes, expected


def mutated(rng, raw):
    fragments = [*(bytes([byte]) for byte in b"{}[]\"'\\,:=.#/*\r\n \0\xff"), b"/*", b'"""', b"NaN"]
    for _ in range(rng.randint(1, 3)):
        start = rng.randint(0, len(raw))
        elsewhere = rng.randint(0, len(raw))
        patch = rng.choice([b"", rng.choice(fragments), raw[elsewhere : elsewhere + 20]])
        raw = raw[:start] + patch + raw[start + rng.choice([0, 0, 0, 1, 1, 5, len(raw)]) :]
    return raw


def test_parsing_keeps_the_bytes_and_agrees_with_another_reader(syntax):
    for _, raw in configs(syntax):
        document = parse(raw, syntax)
        assert document.to_bytes() == raw
        assert canonical(document.data) == canonical(reference_data(raw, syntax))


def test_rotation_changes_only_the_tokens_bytes_and_only_once(syntax):
    change = {(servers_key(syntax), "acme", "headers", "Authorization"): "Bearer new-token"}
    for _, raw in configs(syntax, ("acme", ENTRY)):
        rotated = parse(raw, syntax).changed(change)
        assert rotated.to_bytes() == raw.replace(b"old-token", b"new-token")
        assert rotated.changed(change) is rotated


def test_setting_a_whole_entry_rewrites_only_what_differs(syntax):
    entry = {**ENTRY, "headers": {"Authorization": "Bearer new-token"}}
    for _, raw in configs(syntax, ("acme", ENTRY)):
        rotated = parse(raw, syntax).changed({(servers_key(syntax), "acme"): entry})
        assert rotated.to_bytes() == raw.replace(b"old-token", b"new-token")


def test_adding_a_server_and_removing_it_gives_back_the_bytes(syntax):
    servers = servers_key(syntax)
    checked = 0
    for _, raw in configs(syntax):
        document = parse(raw, syntax)
        # `{}`, `{\n}` and an empty file all look alike once they hold something.
        if syntax != "toml" and not document.data.get(servers, document.data):
            continue
        restored = document.changed({(servers, "acme"): ENTRY}).changed({(servers, "acme"): REMOVE})
        if servers not in document.data:
            restored = restored.changed({(servers,): REMOVE})
        assert restored.to_bytes() == raw
        checked += 1
    assert checked > ROUNDS / 2


def test_adding_a_table_to_any_filled_table_is_undone_by_removing_it(syntax):
    for _, raw in configs(syntax):
        document = parse(raw, syntax)
        for path in [(*path, "fresh") for path, table in tables(document.data) if table]:
            assert document.changed({path: ENTRY}).changed({path: REMOVE}).to_bytes() == raw


def test_adding_a_server_keeps_every_comment_the_line_ends_and_the_bom(syntax):
    for _, raw in configs(syntax):
        before = parse(raw, syntax)
        after = before.changed({(servers_key(syntax), "acme"): ENTRY})
        assert comments_in(after.text) == comments_in(before.text)
        assert after.to_bytes().startswith(b"\xef\xbb\xbf") == raw.startswith(b"\xef\xbb\xbf")
        assert after.text.count("\r\n") == (after.text.count("\n") if b"\r\n" in raw else 0)
        assert not before.text or after.text.endswith("\n") == before.text.endswith("\n")


def test_removing_a_plain_value_keeps_every_comment(syntax):
    for rng, raw in configs(syntax):
        document = parse(raw, syntax)
        removals = {
            (*path, key): REMOVE
            for path, table in tables(document.data)
            for key, value in table.items()
            if not isinstance(value, dict | list) and rng.random() < 0.7
        }
        assert comments_in(document.changed(removals).text) == comments_in(document.text)


def test_any_changes_are_accepted_and_mean_what_was_asked(syntax):
    for rng, raw in configs(syntax):
        document = parse(raw, syntax)
        for _ in range(3):
            changes, expected = random_changes(rng, document.data)
            document = document.changed(changes)
            assert canonical(reference_data(document.to_bytes(), syntax)) == canonical(expected)


def test_line_of_finds_the_line_that_holds_the_key(syntax):
    for _, raw in configs(syntax, ("acme", ENTRY)):
        document = parse(raw, syntax)
        line = document.line_of((servers_key(syntax), "acme", "headers", "Authorization"))
        assert "Authorization" in document.text.split("\n")[line - 1]


def test_a_damaged_config_is_refused_without_quoting_it_or_else_edited_correctly(syntax):
    refusals, edits = [], 0
    for rng, original in configs(syntax, ("acme", ENTRY)):
        for raw in [mutated(rng, original) for _ in range(10)]:
            try:
                document = parse(raw, syntax)
                assert document.to_bytes() == raw
                assert canonical(document.data) == canonical(reference_data(raw, syntax))
                changes, expected = random_changes(rng, document.data)
                edited = document.changed(changes).to_bytes()
            except (ParseError, EditError) as error:
                refusals.append(error)
            else:
                assert canonical(reference_data(edited, syntax)) == canonical(expected)
                edits += 1
    assert min(len(refusals), edits) > ROUNDS
    assert not [error for error in refusals if re.search("acme|token|note-", str(error))]
    # Whatever parses can be edited, but for the removal of a duplicate key.
    assert all("duplicate" in error.message for error in refusals if isinstance(error, EditError))
