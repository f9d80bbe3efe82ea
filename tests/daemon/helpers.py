import json

import psutil

from tests import configs
from tests.machine import eventually

# Well inside the minute after which the daemon looks at every file unprompted.
BEFORE_THE_FULL_LOOK = 40


def start(machine, **options):
    """Start the daemon, and return its process."""
    return psutil.Process(machine.run("daemon", "start", "--json", **options).json["pid"])


def daemons(machine):
    found = []
    for process in machine.processes():
        try:
            found += [process] if "--quiet" in process.cmdline() else []
        except psutil.Error:
            continue
    return found


def logged(machine, event):
    path = machine.state / "daemon.log"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [entry for entry in map(json.loads, lines) if entry["event"] == event]


def await_log(machine, event, count=1):
    eventually(lambda: len(logged(machine, event)) >= count, f"{count} of {event}")
    return logged(machine, event)


def held_by(machine, host, name="acme"):
    return configs.bearer(configs.servers(machine, host).get(name, {}))


def await_fresh(machine, server, host="cursor", name="acme"):
    def is_fresh():
        return server.accepts(held_by(machine, host, name))

    eventually(is_fresh, f"a working token in {host}", BEFORE_THE_FULL_LOOK)


def replace(path, data):
    """As hosts save: a new file, renamed over the old."""
    path.with_suffix(".host").write_bytes(data)
    path.with_suffix(".host").replace(path)


def nudge(machine):
    """Wake the daemon, to spare a test the wait for its next look at the clock."""
    (machine.state / "profiles/nudge").touch()
