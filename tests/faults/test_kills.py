"""SIGKILL at every step, and at random moments. `trials` says what must hold after each."""

import itertools

import pytest

from tests.faults.trials import SCENARIOS, Bench, random_kills


@pytest.fixture
def bench(tmp_path, launcher):
    with Bench(tmp_path, launcher) as made:
        yield made


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("scenario", SCENARIOS[:5])  # the others are too long; see scripts/kills
def test_a_kill_at_any_step_loses_nothing_but_in_the_one_window(bench, scenario):
    # These leave the disk as a neighbouring step does. `scripts/kills --every-step` has them too.
    ignored = ("open", "chmod", "mkdir", *(("send", "recv") if "authorize" in scenario else ()))
    last_steps, costly = [], []
    for step in itertools.count(1):
        trial = bench.trial(scenario, step=step, ignored=ignored)
        if not trial.run.was_killed:
            break
        last_steps.append(trial.run.steps[-1])
        costly += [last_steps[-1]] if trial.cost_a_sign_in else []
        if scenario == "reauthorize" and last_steps[-1] == "unlink acme.b.json":
            break  # the old secret is gone, and the rest is as in a first sign-in

    assert "replace .acme.json.authsync-tmp" in last_steps or scenario == "sync"
    assert "replace .mcp.json.authsync-tmp" in last_steps or scenario == "reauthorize"
    # From the request's last byte to the reply's: no file operation is inside the window.
    assert set(costly) == ({"send", "recv"} if scenario == "rotate" else set())


@pytest.mark.slow
def test_kills_at_random_moments_lose_nothing(bench):
    kills = list(random_kills(bench, 16, seed=1, stores=["file"]))

    assert {scenario for (scenario, _), count in kills if count["sign_ins"]} <= {"rotate"}


@pytest.mark.parametrize("before_the_move", [True, False])
def test_a_killed_rename_leaves_a_copy_whose_removal_ends_no_grant(bench, before_the_move):
    steps = bench.trial("rename").run.steps
    moved = next(n for n, each in enumerate(steps, 1) if each.startswith("rename before.toml"))
    trial = bench.trial("rename", step=moved - before_the_move)
    assert trial.run.was_killed
    assert not trial.cost_a_sign_in


def test_a_rename_killed_as_it_forgets_the_old_name_leaves_no_keyring_item(bench):
    steps = bench.trial("rename", "keyring").run.steps
    trial = bench.trial("rename", "keyring", step=steps.index("unlink before.json") + 1)
    assert trial.run.was_killed
    assert not trial.cost_a_sign_in
