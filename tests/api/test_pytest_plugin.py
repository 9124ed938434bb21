"""`pytest --modeltests`."""

import re
import shlex
import sys

import pytest

from tests.support import models
from tests.support.command import ROOT
from tests.support.faults import plant

PYTEST = [sys.executable, "-m", "pytest", "-p", "modeltests.pytest_plugin", "-p", "no:hypothesispytest", "-rA"]
COUNTS = """
    class Session(Base):
        def __init__(self, path, settings, **options):
            super().__init__(path, settings, **options)
            with open({log!r}, "a") as log:
                print(path, file=log)
"""
AS_UNCHECKED = """
from modeltests import Run, Status, api
from modeltests.api import pytest_items

def in_child(job, real=api.in_child):
    done = real(job)
    if isinstance(done, Run):
        done.results = [each.updated(status=Status.UNCHECKED, message="zeros would pass") for each in done.results]
    return done

api.in_child = pytest_items.in_child = in_child
"""
CHECKS = """
import modeltests

def test_own():
    modeltests.check({model!r}, {{"x": [[1, 2, 3, 4]]}})
"""


def outcomes(done):
    return {name: word for word, name in re.findall(r"^([A-Z]+) (?:modeltests|\S+\.py)::(\S+)", done.out, re.MULTILINE)}


def test_every_status_has_its_outcome_and_xdist_runs_each_case_once(cli, suite, tmp_path):
    for name in ("good[1]", "skipped", "xpass", "xpass-strict"):
        models.good(suite / name)
    for name in ("wrong", "xfail"):
        models.off_by(suite / name, 0.1)
    rules = [{"case": name, "action": "xfail", "expect": "mismatch"} for name in ("xfail", "xpass-strict")]
    rules += [{"case": "xpass", "action": "xfail", "expect": "mismatch", "strict": False}]
    models.write_rules(cli.home / "skips.json", *rules, {"case": "skipped", "action": "skip", "reason": "too slow"})
    (cli.home / "modeltests.toml").write_text('targets = ["cpu"]\nskips = ["skips.json"]')
    (cli.home / "test_own.py").write_text("def test_own(): pass")
    env = plant(tmp_path / "counts", COUNTS.format(log=str(log := tmp_path / "log")))
    done = cli(f"--modeltests={suite}", "-n", 2, program=PYTEST, env=env)
    assert outcomes(done) == {
        "test_own": "PASSED",
        "good[1][cpu]": "PASSED",
        "wrong[cpu]": "FAILED",
        "xfail[cpu]": "XFAIL",
        "xpass[cpu]": "XPASS",
        "xpass-strict[cpu]": "FAILED",
    }, done.text
    assert done.code == 1 and re.search("SKIPPED .*too slow", done.out) and "modeltests.toml" in done.out
    assert re.search(r"wrong on cpu: mismatch: .* differ(.*\n)+?reproduce: .* -k wrong", done.out)
    assert [log.read_text().count(f"/{name}/") for name in ("good[1]", "xpass")] == [1, 1]
    assert done.out.count("modeltests tested ONNX Runtime") == 1 and not list(cli.scratch.glob("*modeltests*"))
    again = cli(f"--modeltests={suite}", "--last-failed", "--collect-only", "-q", program=PYTEST)
    assert re.findall(r"modeltests::(\S+)", again.out) == ["wrong[cpu]", "xpass-strict[cpu]"]


def test_an_unchecked_result_fails_its_test_and_raises_in_check(cli, suite):
    models.good(suite / "vague")
    (cli.home / "conftest.py").write_text(AS_UNCHECKED)
    (cli.home / "test_own.py").write_text(CHECKS.format(model=str(suite / "vague/model.onnx")))
    done = cli(f"--modeltests={suite}", "--modeltests-targets=cpu", program=PYTEST)
    assert (done.code, outcomes(done)) == (1, {"test_own": "FAILED", "vague[cpu]": "FAILED"}), done.text
    assert "vague on cpu: unchecked: zeros would pass" in done.out
    assert re.search("AssertionError: .* on cpu: unchecked: zeros would pass", done.out)


def test_k_and_x_keep_the_other_cases_from_running(cli, suite):
    models.endless(suite / "a-endless")
    models.off_by(suite / "b-near", 0.001)
    models.endless(suite / "c-last")
    flags = [
        "--modeltests-targets=cpu",
        "--modeltests-set=rtol=0",
        "--modeltests-set=atol=0",
        "-k",
        "not endless",
        "-x",
    ]
    done = cli(f"--modeltests={suite}", *flags, program=PYTEST)
    assert (done.code, outcomes(done)) == (1, {"b-near[cpu]": "FAILED"}), done.text


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        (["--modeltests=missing"], 2, "no such folder"),
        (["--modeltests=empty"], 2, "no case was found"),
        (["--modeltests=good", "--modeltests=empty"], 2, "holds no model"),
        (["--modeltests=good", "--modeltests-targets=NoSuchExecutionProvider"], 1, "does not work here"),
        (["--modeltests=good", "--modeltests-set=rtoll=1"], 4, "Did you mean 'rtol'"),
        (["--modeltests=good", "--modeltests-set=baseline=old"], 4, "about a whole run"),
        (["--modeltests-targets=cpu"], 4, "need a suite"),
    ],
)
def test_a_session_that_could_not_test_what_it_was_given_fails(cli, flags, code, words):
    (cli.home / "empty").mkdir()
    models.good(cli.home / "good")
    (cli.home / "test_own.py").write_text("def test_own(): pass")
    done = cli(*flags, program=PYTEST)
    assert done.code == code and words in done.text, done.text


def test_without_the_flag_it_imports_nothing(cli):
    unwanted = {"modeltests.api", "modeltests.common.errors", "onnx", "numpy"}
    (cli.home / "test_own.py").write_text(f"import sys\ndef test_own(): assert not {unwanted} & set(sys.modules)")
    assert outcomes(cli(program=PYTEST)) == {"test_own": "PASSED"}


def test_the_manual_s_command_passes(cli):
    (line,) = re.findall(r"^\$ pytest (.*)", (ROOT / "docs/python.md").read_text(), re.MULTILINE)
    done = cli(*shlex.split(line), program=PYTEST)
    assert done.code == 0 and "deselected" in done.out and set(outcomes(done).values()) == {"PASSED"}, done.text


def test_a_session_in_which_every_case_is_skipped_does_not_pass(cli, suite):
    models.good(suite / "only")
    models.write_rules(cli.home / "skips.json", {"case": "only", "action": "skip"})
    done = cli(f"--modeltests={suite}", "--modeltests-set=skips=skips.json", program=PYTEST)
    assert done.code == 5 and "no case passed" in done.out, done.text


def test_a_rule_for_one_suite_is_no_misspelling_in_another(cli, tmp_path):
    one, other = tmp_path / "a/deep/one", tmp_path / "b/deep/other"
    models.good(one / "encoder")
    models.off_by(other / "encoders", 0.1)
    models.write_rules(cli.home / "skips.json", {"case": "encoders", "action": "xfail", "expect": "mismatch"})
    (cli.home / "modeltests.toml").write_text('targets = ["cpu"]\nskips = ["skips.json"]')
    done = cli(f"--modeltests={one}", f"--modeltests={other}", program=PYTEST)
    assert outcomes(done) == {"one/encoder[cpu]": "PASSED", "other/encoders[cpu]": "XFAIL"}, done.text
    done = cli(f"--modeltests={one}", program=PYTEST)
    assert done.code == 2 and "Did you mean 'encoder'?" in done.text
