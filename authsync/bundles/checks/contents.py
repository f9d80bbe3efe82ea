"""What no file of a plugin may be or hold: a link that leads away, or a credential."""

from __future__ import annotations

import os

from authsync.bundles.checks import secrets
from authsync.bundles.checks.scan import SIZE_LIMIT, Scan


def check(scan: Scan, paths: list[str]) -> None:
    for path in paths:
        if not scan.is_inside(path):
            target = os.readlink(scan.root / path)
            scan.report("link-outside", path, f"It is a link to {target}, outside the plugin.")
        elif not os.path.exists(scan.root / path):
            scan.report("link-broken", path, "It is a link to nothing.")
        elif scan.is_file(path):
            try:
                with open(scan.root / path, "rb") as file:
                    check_bytes(scan, path, file.read(SIZE_LIMIT))
            except OSError as error:
                scan.report("file-unreadable", path, f"It cannot be read: {error.strerror}.")


def check_bytes(scan: Scan, path: str, data: bytes) -> None:
    wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))
    if wide or b"\0" not in data[:4096]:
        for line, kind in secrets.find(data.decode("utf-16" if wide else "utf-8", "replace")):
            scan.report("credential", path, f"This line holds {kind}.", line)
