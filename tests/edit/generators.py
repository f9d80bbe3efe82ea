"""Seeded, valid configs in every style that people and programs save them in.

Every comment holds a unique `note-N;` mark. The other servers are named from SERVER_NAMES, and
their URLs are on other.example.
"""

import itertools
import json
import re

SERVER_NAMES = ["alpha", "beta-2", "with space", "dotted.name", "größe", 'quo"te']
STRINGS = [
    "",
    "plain",
    "https://other.example/a//b?c=*/",
    "// not a comment",
    "/* nor this */",
    "# nor this",
    '"mcpServers": {"acme": {}},',
    "[mcp_servers.acme]",
    'first\n[mcp_servers.acme]\nurl = "no"\n',
    "C:\\Users\\Zoë\\",
    "it's",
    "''' \"\"\"",
    'ends in a quote"',
    ",}",
    "tab\tescape\x1b\x7f",
    "日本語 \u2028 😀",
]
KEYS = ["theme", "editor.fontSize", "url", "headers", "a b", "", "//", "#", "é", "1", "x=y"]
NUMBERS = [0, 1, -17, 2**62, 1.0, 0.1, 1e21, -2.5e-7]
REMARKS = ["", "plain", '"url": "x",', "it's \"", "} ] ,", "[table]", "// /* #", "ünï \\"]


def jsonc_config(rng, *, strict=False, servers_key="mcpServers", entry=None):
    """A JSONC config, or with `strict` a JSON one. `entry` is a (name, dict) server to include."""
    writer = _JsonWriter(rng, strict)
    if entry is None and rng.random() < 0.05:
        return _saved(rng, writer.aside())
    body = writer.value(_config(rng, servers_key, entry, extras=[None, 10**30]), 0)
    return _saved(rng, writer.aside() + body + writer.aside())


def toml_config(rng, *, entry=None):
    """A config like Codex's. `entry` is a (name, dict) server to include."""
    writer = _TomlWriter(rng)
    if entry is None and rng.random() < 0.05:
        return _saved(rng, "\n".join(writer.aside()))
    literals = ["nan", "-inf", "0xdead_beef", "1979-05-27 07:32:00Z", "1979-05-27", "07:32:00.5"]
    extras = [_Literal(text) for text in literals]
    return _saved(rng, writer.document(_config(rng, "mcp_servers", entry, extras)))


def random_value(rng, extras=(), depth=0):
    kind = rng.random()
    if depth < 3 and kind < 0.3:
        return _table(rng, extras, depth + 1)
    if depth < 3 and kind < 0.45:
        make = rng.choice([random_value, _table])
        return [make(rng, extras, depth + 1) for _ in range(rng.randrange(3))]
    return rng.choice([*STRINGS, *NUMBERS, True, False, *extras])


def comments_in(text):
    return re.findall(r"note-\d+;", text)


def _table(rng, extras, depth):
    return {key: random_value(rng, extras, depth) for key in rng.sample(KEYS, rng.randrange(4))}


def _server(rng):
    if rng.random() < 0.5:
        return {"url": f"https://other.example/{rng.randrange(10**6)}", "timeout": 30}
    return {"command": "npx", "args": rng.sample(STRINGS, 2), "env": {"KEY": rng.choice(STRINGS)}}


def _config(rng, servers_key, entry, extras):
    servers = {name: _server(rng) for name in rng.sample(SERVER_NAMES, rng.randrange(4))}
    servers.update([entry] if entry else [])
    config = _table(rng, extras, 0)
    if servers or rng.random() < 0.5:
        config[servers_key] = _shuffled(rng, servers)
    return _shuffled(rng, config)


def _shuffled(rng, table):
    return dict(rng.sample(list(table.items()), len(table)))


def _saved(rng, text):
    text += rng.choice(["", "\n", "\n", "\n\n"])
    text = text.replace("\n", rng.choice(["\n", "\n", "\r\n"]))
    return text.encode(rng.choice(["utf-8", "utf-8", "utf-8", "utf-8-sig"]))


class _Writer:
    def __init__(self, rng):
        self.rng = rng
        self.comment_rate = rng.choice([0, 0.1, 0.4])
        self.numbers = itertools.count()

    def remark(self):
        if self.rng.random() >= self.comment_rate:
            return None
        return f" note-{next(self.numbers)}; {self.rng.choice(REMARKS)}"


class _JsonWriter(_Writer):
    def __init__(self, rng, strict):
        super().__init__(rng)
        self.unit = rng.choice(["  ", "  ", "    ", "\t", None])
        self.colon = rng.choice([": ", ": ", " : "] if self.unit else [":", ":", ": "])
        self.trailing_commas = not strict and rng.random() < 0.3
        if strict:
            self.comment_rate = 0

    def aside(self):
        """Nothing, or a comment that can stand between any two tokens."""
        remark = self.remark()
        if remark is None:
            return ""
        return self.rng.choice([f" /*{remark} */", f"/*{remark}\n*/ ", f" //{remark}\n"])

    def line_break(self, depth):
        remark = self.remark()
        comment = "" if remark is None else self.rng.choice([" ", "\n"]) + f"//{remark}"
        return comment + self.rng.choice(["\n"] * 8 + ["  \n", "\n\n"]) + self.unit * depth

    def value(self, value, depth):
        if not isinstance(value, dict | list):
            return json.dumps(value, ensure_ascii=self.rng.random() < 0.5)
        if isinstance(value, dict):
            opener, closer = "{}"
            parts = [self.member(key, item, depth + 1) for key, item in value.items()]
        else:
            opener, closer = "[]"
            parts = [self.value(item, depth + 1) for item in value]
        multiline = self.unit and self.rng.random() < (0.85 if parts else 0.2)
        text = opener
        for index, part in enumerate(parts, start=1):
            text += self.line_break(depth + 1) if multiline else " " * (self.colon != ":")
            text += part + self.aside() + "," * (index < len(parts) or self.trailing_commas)
        return text + (self.line_break(depth) if multiline else self.aside()) + closer

    def member(self, key, value, depth):
        name = self.value(key, depth)
        if self.rng.random() < 0.05:
            name = name.replace("S", "\\u0053")
        return name + self.aside() + self.colon + self.aside() + self.value(value, depth)


class _Literal:
    """A TOML value that is written as it stands."""

    def __init__(self, text):
        self.text = text


class _TomlWriter(_Writer):
    def __init__(self, rng):
        super().__init__(rng)
        self.equals = rng.choice([" = ", " = ", "=", "\t= "])
        self.indent = rng.choice(["", "", "  ", "\t"])

    def document(self, config):
        sections = []
        lines = self.lines(self.pairs(config, (), (), sections))
        if self.rng.random() < 0.3:
            self.rng.shuffle(sections)
        lines += itertools.chain.from_iterable(sections)
        return "\n".join(lines + self.aside())

    def pairs(self, table, section, dotted, sections):
        """The pairs that `table` puts under the header `section`; the rest goes to `sections`."""
        pairs = []
        for key, value in table.items():
            path = (*section, *dotted, key)
            style = self.rng.choice(["header", "header", "header", "dotted", "inline"])
            if isinstance(value, dict) and style == "header":
                children = []
                own = self.pairs(value, path, (), children)
                if own or not children or self.rng.random() < 0.3:
                    sections.append(self.section(f"[{self.key(path)}]", own))
                sections += children
            elif isinstance(value, dict) and value and style == "dotted":
                pairs += self.pairs(value, section, (*dotted, key), sections)
            elif _is_array_of_tables(value) and style == "header":
                header = f"[[{self.key(path)}]]"
                blocks = [self.section(header, self.inline_pairs(item)) for item in value]
                sections.append(list(itertools.chain.from_iterable(blocks)))
            else:
                pairs.append(self.key((*dotted, key)) + self.equals + self.value(value))
        return pairs

    def inline_pairs(self, table, dotted=()):
        pairs = []
        for key, value in table.items():
            if isinstance(value, dict) and value and self.rng.random() < 0.3:
                pairs += self.inline_pairs(value, (*dotted, key))
            else:
                pairs.append(self.key((*dotted, key)) + self.equals + self.value(value))
        return pairs

    def section(self, header, pairs):
        return [""] * self.rng.randrange(3) + [header + self.line_end(), *self.lines(pairs)]

    def lines(self, pairs):
        if self.rng.random() < 0.3:
            self.rng.shuffle(pairs)
        return [
            line for pair in pairs for line in [*self.aside(), self.indent + pair + self.line_end()]
        ]

    def aside(self):
        remark = self.remark()
        return [] if remark is None else [f"#{remark}"]

    def line_end(self):
        return self.rng.choice(["", " ", "  "]) + "".join(self.aside())

    def key(self, path):
        return self.rng.choice([".", ".", ".", " . "]).join(
            key
            if re.fullmatch(r"[A-Za-z0-9_-]+", key) and self.rng.random() < 0.9
            else self.rng.choice(self.line_strings(key))
            for key in path
        )

    def value(self, value):
        if isinstance(value, dict):
            space = self.rng.choice(["", " "]) if value else ""
            return "{" + space + ", ".join(self.inline_pairs(value)) + space + "}"
        if isinstance(value, list) and self.rng.random() < 0.3:
            return "[\n" + "".join(f"  {self.value(v)},{self.line_end()}\n" for v in value) + "]"
        if isinstance(value, list):
            return "[" + ", ".join(map(self.value, value)) + "]"
        if isinstance(value, str):
            return self.rng.choice(self.line_strings(value) * 2 + self.long_strings(value))
        return value.text if isinstance(value, _Literal) else json.dumps(value)

    def line_strings(self, text):
        basic = json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007F")
        spellings = [basic, basic.replace("é", "\\u00E9").replace("😀", "\\U0001F600")]
        return spellings + [f"'{text}'"] * (text.isprintable() and "'" not in text)

    def long_strings(self, text):
        if not text.replace("\n", "").isprintable() or "'''" in text or '"""' in text:
            return []
        escaped = text.replace("\\", "\\\\")
        return [f"'''{text}'''", f'"""{escaped}"""'] + [f'"""\\\n  {escaped}"""'] * ("\n" in text)


def _is_array_of_tables(value):
    return isinstance(value, list) and value and all(isinstance(item, dict) for item in value)
