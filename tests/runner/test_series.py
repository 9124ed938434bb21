"""Small cases that a worker takes in one go get the verdicts that they would get one by one."""

import json

import pytest

from tests.support import models
from tests.support.faults import plant

FAULTS = """
    poisoned = []
    class Session(Base):
        def run(self, *arguments):
            outputs, name = super().run(*arguments), self.path.split("/")[-2]
            series = sys._getframe()
            while series.f_code.co_name != "serve":
                series = series.f_back
            with open(os.environ["CALLS"], "a+") as calls:
                print(name, len(series.f_locals["request"]["series"]), file=calls)
                calls.seek(0)
                first_time = calls.read().split().count(name) == 1
            print("said by", name, file=sys.stderr)
            poisoned.extend([name] * name.endswith("poisons"))
            if name.endswith("crashes"):
                os.abort()
            if name.endswith("hangs"):
                time.sleep(600)
            if (name.endswith("once") and first_time) or (name.endswith("poisoned") and poisoned):
                outputs[0] += 1
            return outputs
"""
ODD = {3: "crashes", 9: "wrong", 14: "refused", 15: "wrong", 20: "once", 26: "poisons", 27: "poisoned", 33: "hangs"}


@pytest.fixture
def many(suite):
    for number in range(48):
        folder = suite / f"{number:02}-{ODD.get(number, 'sound')}"
        models.off_by(folder, number) if folder.name.endswith("wrong") else models.good(folder)
    models.write_case(
        suite / "14-refused", "g (float[1,4] x) => (float[1,4] y) { y = Nothing(x) }", ([models.X], [models.X])
    )
    return suite


def test_each_fault_within_a_series_falls_on_its_own_case(cli, many, tmp_path):
    env = plant(tmp_path / "fault", FAULTS) | {"CALLS": tmp_path / "calls"}
    done = cli.validate(many, "--jobs", 1, "--timeout", 2, env=env)
    first_calls = dict(map(str.split, reversed((tmp_path / "calls").read_text().splitlines())))
    assert all(int(length) > 1 for name, length in first_calls.items() if name[:2] in map("{:02}".format, ODD))
    assert len(done.statuses) == cli.journalled() == 48
    assert {case: status for case, status in done.statuses.items() if status != "pass"} == {
        "03-crashes": "crash",
        "09-wrong": "mismatch",
        "14-refused": "error",
        "15-wrong": "mismatch",
        "20-once": "mismatch",
        "33-hangs": "timeout",
    }
    assert [result["case"] for result in done.data["results"] if result["warnings"]] == ["27-poisoned"]
    assert done.result("33-hangs")["duration_s"] >= 4 and done.result("04-sound")["duration_s"] > 0
    for case in ("03-crashes", "09-wrong", "20-once"):
        said = {line for line in (cli.folder / done.result(case)["log"]).read_text().splitlines() if "said by" in line}
        assert said - {"said by graph"} == {f"said by {case}"}  # that is the folder of its own emulation
    assert len(list((cli.folder / done.result("20-once")["evidence"]).glob("actual.*"))) == 1
    assert not list(cli.scratch.iterdir())


def test_rules_and_resuming_hold_within_a_series(cli, many, tmp_path):
    rules = models.write_rules(
        tmp_path / "rules.json",
        {"case": "09-*", "atol": 100},
        {"case": "15-*", "action": "skip"},
        {"case": "14-*", "action": "xfail", "expect": "error"},
    )
    assert cli.validate(many, "--jobs", 1, "--tolerances", rules).code == 0
    models.off_by(many / "22-sound", 1)
    done = cli.validate(many, "--jobs", 1, "--tolerances", rules, "--resume")
    assert (done.code, done.statuses["22-sound"], done.data["run"]["reused"]) == (1, "mismatch", 46)
    assert json.loads((cli.folder / "journal.jsonl").read_text().splitlines()[-1])["result"]["case"] == "22-sound"
