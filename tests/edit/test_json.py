"""The exact text that JSON and JSONC edits give."""

import pytest

from authsync.edit.document import REMOVE, EditError, parse


def edited(text, changes):
    return parse(text.encode(), "jsonc").changed(changes).text


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", '{\n  "n": {\n    "k": 1\n  }\n}\n'),
        ("{}", '{\n  "n": {\n    "k": 1\n  }\n}'),
        ("// c", '// c\n{\n  "n": {\n    "k": 1\n  }\n}'),
        ('{"a":0}', '{"a":0,"n":{"k":1}}'),
        ('{ "a": 0 }', '{ "a": 0, "n": {"k": 1} }'),
        ('{\r\n\t"a": 0\r\n}', '{\r\n\t"a": 0,\r\n\t"n": {\r\n\t\t"k": 1\r\n\t}\r\n}'),
        ('{\n "a": 0,\n}', '{\n "a": 0,\n "n": {\n  "k": 1,\n },\n}'),
        ('{\n "a": 0 // c\n}', '{\n "a": 0, // c\n "n": {\n  "k": 1\n }\n}'),
        ('{\n    "n": {}\n}', '{\n    "n": {\n        "k": 1\n    }\n}'),
    ],
)
def test_new_text_follows_the_files_style(before, after):
    assert edited(before, {("n", "k"): 1}) == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('{"x": 1, "a": 0}', '{"a": 0}'),
        ('{"a": 0, "x": 1, "b": 2}', '{"a": 0, "b": 2}'),
        ('{\n  "x": 1\n}', "{}"),
        ('{\n  // above\n  "x": 1\n}', "{\n  // above\n}"),
        ('{\n  "x": 1, // beside\n  "a": 0\n}', '{\n  // beside\n  "a": 0\n}'),
        ('{"a": 0, // c\n"x": 1}', '{"a": 0 // c\n}'),
        ('{"x"/*1*/:/*2*/[/*inside*/]/*3*/,"a":0}', '{/*1*//*2*//*3*/"a":0}'),
    ],
)
def test_removal_takes_the_member_and_its_comma_and_leaves_comments(before, after):
    assert edited(before, {("x",): REMOVE}) == after


def test_a_remote_entry_becomes_a_command_and_keeps_its_other_keys():
    before = '{\n  "trust": true, // mine\n  "url": "u",\n  "headers": {}\n}'
    changes = {("url",): REMOVE, ("headers",): REMOVE, ("command",): "c"}
    assert edited(before, changes) == '{\n  "trust": true, // mine\n  "command": "c"\n}'


def test_of_duplicate_keys_the_last_is_edited():
    assert edited('{"a":{"k":1},"a":{"k":2}}', {("a", "k"): 3}) == '{"a":{"k":1},"a":{"k":3}}'


def test_removing_a_duplicate_key_is_refused_with_both_lines():
    with pytest.raises(EditError, match=r"line 3: .* duplicate on line 2"):
        edited('{\n"a": 1,\n"\\u0061": 2}', {("a",): REMOVE})


def test_numbers_beyond_a_float_keep_their_spelling():
    numbers = '"n":[1e999,1E+21,-0.0,1.10,123456789012345678901234567890]'
    assert edited(f'{{{numbers},"a":1}}', {("a",): 2}) == f'{{{numbers},"a":2}}'


def test_accents_are_written_as_they_are_and_a_lone_surrogate_as_an_escape():
    assert edited('{"a":0}', {("a",): ["é", "\udce9"]}) == r'{"a":["é","\udce9"]}'
