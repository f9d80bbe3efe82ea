import pytest


class Diagnosis:
    def __init__(self, result):
        self.code, self.report = result.returncode, result.json

    def problems(self, check_id=None):
        checks = self.report["checks"]
        return [
            e for e in checks if e["status"] in ("warn", "fail") and check_id in (None, e["id"])
        ]

    def names(self, *words):
        """The one problem whose message holds all the words. Each must come with its fix."""
        [found] = [e for e in self.problems() if all(str(w) in e["message"] for w in words)]
        assert found["fix"]
        return found


@pytest.fixture
def diagnose(machine):
    def run(*options, **how):
        return Diagnosis(machine.run("diagnose", "--json", *options, code=None, **how))

    return run
