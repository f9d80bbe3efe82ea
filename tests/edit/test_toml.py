"""The exact text that TOML edits give."""

import datetime

import pytest

from authsync.edit.document import REMOVE, parse

ENTRY = {"url": "u", "h": {"A": "b"}}
SECTION = '[m.acme]\nurl = "u"\nh = { A = "b" }'
INLINE = '{ url = "u", h = { A = "b" } }'


def edited(text, changes):
    return parse(text.encode(), "toml").changed(changes).text


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", f"{SECTION}\n"),
        ("# c\n", f"# c\n\n{SECTION}\n"),
        ("[m.a]\nk = 1", f"[m.a]\nk = 1\n\n{SECTION}"),
        ("k = 1\r\n", f"k = 1\n\n{SECTION}\n".replace("\n", "\r\n")),
        ("m = { a = {} }\n", f"m = {{ a = {{}}, acme = {INLINE} }}\n"),
        ("m.a.j = 1\nz = 1\nm.a.k = 1\n", f"m.a.j = 1\nz = 1\nm.a.k = 1\nm.acme = {INLINE}\n"),
    ],
)
def test_a_new_server_is_a_table_unless_the_file_is_inline_or_dotted(before, after):
    assert edited(before, {("m", "acme"): ENTRY}) == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("[m.a]\n  j = 1 # c\n\n[z]\n", "[m.a]\n  j = 1 # c\n  k = 2\n\n[z]\n"),
        ("[m]\na.j=1\n", "[m]\na.j=1\na.k=2\n"),
        ("[m.a.env]\n", "[m.a.env]\n\n[m.a]\nk = 2\n"),
    ],
)
def test_a_new_key_follows_the_last_one_of_its_table(before, after):
    assert edited(before, {("m", "a", "k"): 2}) == after


def test_removing_a_server_takes_its_scattered_tables_and_leaves_comments():
    before = "# 1\n[m.a] # 2\nk = 1 # 3\n\n# 4\n[m.b]\n\n[m.a.env]\nk = 1\n\n[[m.a.list]]\n"
    assert edited(before, {("m", "a"): REMOVE}) == "# 1\n# 2\n# 3\n\n# 4\n[m.b]\n"


def test_a_table_without_a_header_outlives_its_last_key():
    assert edited("[m.a]\nh.A = 1\n", {("m", "a", "h", "A"): REMOVE}) == "[m.a]\nh = {}\n"


def test_a_literal_string_keeps_its_quotes_while_the_value_fits_in_them():
    assert edited("a = 'x'\nb = 'x'", {("a",): "y", ("b",): "it's"}) == "a = 'y'\nb = \"it's\""


def test_nan_and_dates_can_be_kept_and_written():
    changes = {("a",): float("nan"), ("c",): datetime.date(2000, 1, 2)}
    before = "a = +nan\nb = 1979-05-27 07:32:00Z\n"
    assert edited(before, changes) == before + "c = 2000-01-02\n"
