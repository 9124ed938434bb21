"""Each series' own noise, as the other gates get it."""

import sys

import numpy as np
import pytest

from modeltests.history.spreads import night_to_night
from modeltests.history.steps import night_spread
from tests.history.test_database import post
from tests.support.command import ROOT
from tests.support.runs import result, run

DAYS = np.arange(40)


@pytest.mark.parametrize(
    ("shape", "low", "high"),
    [
        (lambda random: 1, 0.009, 0.013),
        (lambda random: 1 + 0.5 * (DAYS >= 20), 0.009, 0.013),
        (lambda random: 1 + 9 * (DAYS >= 38), 0.009, 0.015),
        (lambda random: 1 + 9 * ((DAYS >= 20) & (DAYS < 23)), 0.009, 0.016),
        (lambda random: 1 + 0.2 * (random.random(40) < 0.25), 0.06, 0.11),
    ],
    ids=["plain", "a step", "a new step", "a brief step", "two levels"],
)
def test_the_spread_is_that_of_the_noise_and_not_of_the_steps(shape, low, high):
    random = np.random.default_rng(0)
    assert low < np.median([night_spread(random.normal(1, 0.01, 40) * shape(random)) for _ in range(50)]) < high


def test_a_spread_from_eight_timings_is_seldom_too_small():
    random = np.random.default_rng(0)
    assert np.mean([night_spread(random.normal(1, 0.01, 8)) < 0.01 for _ in range(200)]) < 0.2


def test_a_result_gets_the_spread_of_its_own_branch_and_device(tmp_path):
    db, random = str(tmp_path / "history.db"), np.random.default_rng(0)
    for branch, noise, days in (("main", 0.01, 30), ("noisy", 0.1, 12), ("short", 0.1, 7)):
        made = [result("a", random.normal(10, 10 * noise)) for _ in range(days)]
        post(db, *(run(each, day=day, onnxruntime_branch=branch) for day, each in enumerate(made)))
    post(db, *(run(result("new", 1), day=day) for day in range(7)))

    def spreads(**facts):
        tonight = run(result("a", 10), result("new", 1), result("untimed"), day=50, **facts)
        found = night_to_night(db, tonight)
        return {each.case: found[each.key] for each in tonight.results if each.key in found}

    assert spreads() == spreads(onnxruntime_branch="short") == {"a": pytest.approx(0.01, rel=0.5)}
    assert spreads(onnxruntime_branch="noisy")["a"] > 0.05 and spreads(gpu="another") == {}


@pytest.mark.parametrize("variable", ["", "missing.db"])
def test_with_no_history_nothing_is_created_or_imported(cli, variable):
    script = f"""
import sys
sys.path.insert(0, {str(ROOT)!r})
from modeltests.gate.baseline_setup import spreads_for
from tests.support.runs import result, run
print(spreads_for(run(result("a", 1)), None), {{"sqlalchemy", "numpy"}} & set(sys.modules))"""
    done = cli(program=[sys.executable, "-c", script], env={"MODELTESTS_DB": variable})
    assert done.out == "{} set()\n" and not list(cli.home.rglob("*.db"))
