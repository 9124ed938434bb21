"""`compare`, `run --baseline`, `qualify` and `bisect`."""

import json
import re
import sys

import pytest
from junitparser import JUnitXml

import modeltests
from tests.support import models
from tests.support.browser import chromium, opened
from tests.support.builds import SLOWER, build_with
from tests.support.faults import plant
from tests.support.runs import result, run, stored

OFF_BY_ONE = """
    class Session(Base):
        def run(self, *arguments):
            return [output + np.float32("/bare/" in self.path) for output in super().run(*arguments)]
"""
FRAIL = """
    class Session(Base):
        def run(self, *arguments):
            self.calls += 1
            if self.calls > 20:
                raise RuntimeError("worn out")
            return super().run(*arguments)
"""
ASLEEP = """
    class Session(Base):
        def run(self, *arguments):
            if not os.path.exists({once!r}):
                time.sleep({seconds})
            self.calls += 1
            return super().run(*arguments)

        def __del__(self):
            if self.calls > 5 and {once!r}:
                open({once!r}, "w").close()
"""


def test_compare_exits_1_on_a_worsening_and_never_calls_an_inconclusive_timing_fine(cli):
    base = stored(cli.home / "base", run(result("a", 10)))
    done = cli("compare", base, stored(cli.home / "new", run(result("a", 12))), "--json")
    assert (done.code, json.loads(done.out)["changes"][0]["ratio"]) == (1, pytest.approx(1.2))
    done = cli("compare", base, stored(cli.home / "new", run(result("a", 10), gpu="Tesla T4")))
    assert done.code == 4 and "1 undecided; none of the new run's timings could be compared" in done.out
    done = cli("compare", base, stored(cli.home / "new", run(result("a", 11, timing={"unstable": ["noise"]}))))
    assert done.code == 0 and "AS FAR AS CAN BE TOLD: 0 worse, 0 not worse, 1 undecided" in done.out
    done = cli("compare", base, "new", "--strict")
    assert done.code == 4 and "UNDECIDED: 0 worse" in done.out


def test_compare_exits_3_on_an_incomplete_run_and_calls_nothing_vanished(cli):
    base = stored(cli.home / "base", run(result("a", 10), result("b", 10)))
    for ms in (10, 100):
        cut_short = run(result("a", ms))
        cut_short.run.complete = False
        done = cli("compare", base, stored(cli.home / "new", cut_short), "--strict")
        assert done.code == 3 and "THE NEW RUN IS INCOMPLETE" in done.out and "vanished" not in done.out
    assert (
        cli("compare", "new", stored(cli.home / "more", run(result("a", 100), result("b", 10))), "--strict").code == 4
    )


def test_compare_takes_each_timings_spread_from_the_history(cli):
    for day in range(12):
        night = run(result("calm", 10 + day % 3 / 100), result("jumpy", 10 + day * 7 % 5), day=day)
        stored(cli.home / "nights" / str(day), night)
    assert cli("post", "nights", "--db", "nights.db").code == 0
    for name, calm, jumpy in (("base", 10, 10), ("new", 10.3, 12)):
        stored(cli.home / name, run(result("calm", calm), result("jumpy", jumpy)))

    def effects(*flags):
        found = json.loads(cli("compare", "base", "new", "--min-effect", "2%", "--json", *flags).out)["changes"]
        return {each["case"]: each["effect"] for each in found if each["kind"] == "latency"}

    assert effects() == {"calm": "inconclusive", "jumpy": "worse"}
    assert effects("--db", "nights.db") == {"calm": "worse", "jumpy": "inconclusive"}
    assert cli("compare", "base", "new", "--db", "absent.db").code == 2


def test_qualify_blames_the_build_that_fails_while_it_is_timed(cli, suite, tmp_path):
    models.good(suite)
    frail = build_with(tmp_path / "frail", FRAIL)
    for base, new, code, side in ((frail, sys.executable, 4, "base"), (sys.executable, frail, 1, "new build")):
        done = cli("qualify", suite, "-e", "cpu", "--base", base, "--new", new, "--time-budget", 0.2)
        assert done.code == code and f"the {side} could not be timed" in done.out, done.text
        runs = {each: modeltests.load(cli.home / "qualify" / each) for each in ("base", "new")}
        assert [each for each, own in runs.items() if own.exit_code] == side.split()[:1]


def test_a_baseline_gates_a_run_once_a_slowdown_has_been_measured_again(cli, suite, tmp_path):
    models.good(suite / "a")
    models.good(suite / "b")
    quick = ["run", suite, "-e", "cpu", "-t", 10, "--time-budget", 0.05]
    cli(*quick, "-o", "base")
    env = plant(tmp_path / "fault", ASLEEP.format(once=str(tmp_path / "seen"), seconds=0.02))
    done = cli(*quick, "-k", "a", "--baseline", "base", env=env)
    assert "measured again" in done.err and done.result("a")["timing"]["latency_ms"]["median"] > 20
    assert not any(re.search(r"to 2\d\.\d+ ms", change["text"]) for change in done.data["baseline"]["changes"])
    (suite / "b").rename(tmp_path / "b")
    done = cli.validate(suite, "--baseline", "base")
    assert done.code == 1 and "1 worse against the baseline" in done.out
    assert JUnitXml.fromfile(str(cli.folder / "junit.xml")).failures == 1
    assert cli.validate(suite, "--baseline", cli.folder).code == 2
    models.good(suite / "c")
    done = cli.validate(suite, "-k", "c", "--baseline", "base")
    assert done.code == 5 and "NOTHING WAS COMPARED: 1 pass" in done.out


def test_qualify_checks_against_the_old_build_and_catches_a_slowdown(cli, suite, tmp_path):
    models.write_case(suite / "bare")
    wrong = build_with(tmp_path / "wrong", OFF_BY_ONE)
    done = cli("qualify", suite, "-e", "cpu", "--base", sys.executable, "--new", wrong, "--json")
    assert (done.code, [change["kind"] for change in json.loads(done.out)["changes"]]) == (1, ["new failure"])
    slower = build_with(tmp_path / "slower", SLOWER.format(factor=5))
    done = cli("qualify", suite, "-e", "cpu", "--base", sys.executable, "--new", slower, "--time-budget", 0.2)
    assert done.code == 1 and "interleaved pairs of processes" in done.out and not list(cli.scratch.iterdir())
    with chromium() as browser, opened(browser, cli.home / "qualify/qualify.html") as page:
        assert page.inner_text("h1") == "✕ NO-GO" and "latency" in page.inner_text("tbody")


@pytest.mark.network
def test_bisect_finds_the_release_that_lacks_an_opset_and_remembers(cli, suite):
    model = models.parse(models.DOUBLE, opset=22)
    models.write_case(suite, model, ([models.X], [2 * models.X]))
    line = ["bisect", suite, "-e", "cpu", "--good", "1.21.0", "--bad", "1.20.0"]
    done = cli(*line)
    assert done.code == 0 and "Last good: 1.21.0\nFirst bad: 1.20.1 (error" in done.out, done.text
    again = cli(*line)
    assert again.out == done.out and "Installing" not in again.err
    assert not list(cli.scratch.iterdir()) and not list(cli.home.glob("cache/*/environments"))
