"""What `qualify` decides, and how it names what got slower."""

import json
import signal
import sys

import numpy as np
import pytest

from modeltests.backends.registry import TARGETS
from modeltests.options.settings import Settings
from modeltests.runner.machine import survey
from modeltests.worker.parent.pool import open_pool
from tests.support import models
from tests.support.browser import DESKTOP, PHONE, assert_legible, chromium, opened
from tests.support.builds import SLOW_OPERATOR, build_with
from tests.support.command import read_results, wait_for

BY_NAME = """
    class Session(Base):
        def __init__(self, path, *arguments, **options):
            if "/{refuses}" in path:
                raise RuntimeError("this opset is too new")
            super().__init__(path, *arguments, **options)

        def run(self, *arguments):
            outputs = super().run(*arguments)
            if {faulty} and "/crash/" in self.path:
                os.abort()
            changes = {{"nan": np.nan, "excused": np.nan, "mirrored": 1.02, "newly": 2, "bare": 2}}
            return [each * np.float32(changes.get({faulty} and self.path.split("/")[-2], 1)) for each in outputs]
"""
# A Softmax of short rows takes far longer than the copies that the planted fault makes of its input.
HEAVY = """g (float[1,64,256] x) => (float[1,64,256] y, float[1,8192,2] s) <int64[3] pairs = {1,8192,2}> {
    t = Transpose <perm=[0,2,1]> (x)
    m = MatMul(t, x)
    y = MatMul(x, m)
    r = Reshape(x, pairs)
    [spread] s = Softmax(r)
}"""
GELU = """g (float[1,256,256] x) => (float[1,256,256] y)
<float root = {1.4142135}, float one = {1}, float half = {0.5}> {
    d = Div(x, root) \n [curve] e = Erf(d) \n a = Add(e, one) \n m = Mul(x, a) \n y = Mul(m, half)
}"""
UNFUSED = """
    class Session(Base):
        def __init__(self, path, settings, **options):
            settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            super().__init__(path, settings, **options)

        def run(self, *arguments):
            time.sleep(0.002)  # so that the slowdown is beyond doubt on any machine
            return super().run(*arguments)
"""
SAME_BUILD = ("--base", sys.executable, "--new", sys.executable)


def qualify(cli, suite, base, new, *flags, target="cpu"):
    done = cli("qualify", suite, "-e", target, "--base", base, "--new", new, "--time-budget", 0.3, *flags)
    return done, {each["case"]: each for each in json.loads((cli.home / "qualify/qualify.json").read_text())["changes"]}


def test_a_model_that_fails_on_both_builds_is_compared_between_them(cli, suite, tmp_path):
    for name in ("same", "nan", "crash", "mirrored", "excused"):
        models.off_by(suite / name, 0.01)  # "mirrored" is off by as much, the other way
    models.good(suite / "newly")
    models.write_case(suite / "bare")
    rules = models.write_rules(cli.home / "rules.json", {"case": "excused", "action": "xfail"})
    new = build_with(tmp_path / "new", BY_NAME.format(refuses="none", faulty=True))
    done, changes = qualify(cli, suite, sys.executable, new, "--mode", "validate", "--skips", rules)
    assert (done.code, {case: each["kind"] for case, each in changes.items()}) == (
        1,
        dict.fromkeys(("nan", "crash", "mirrored", "excused"), "different failure")
        | {"same": "still failing", "newly": "new failure", "bare": "new failure"},
    )
    assert "the two builds give different outputs" in changes["mirrored"]["text"]
    assert all("suspect ONNX Runtime" in changes[case]["cause"] for case in ("newly", "bare")), changes
    assert "NO-GO: 6 worse, 1 not worse, 0 undecided" in done.out
    done, _ = qualify(cli, suite, sys.executable, new, "--mode", "validate", "-kbare", "-knewly", "--diagnose-budget=0")
    assert "Cause: the base build passes" in done.out and "the base build gives the independent answer" in done.out
    done, _ = qualify(cli, suite, sys.executable, sys.executable, "--mode", "validate", "-k", "same", "-k", "newly")
    assert done.code == 0 and "GO: 0 worse, 2 not worse, 0 undecided; 1 still failing" in done.out


def test_a_base_that_is_its_own_reference_does_not_make_the_new_build_better(cli, suite):
    undefined = models.parse("g (float[3,3] x) => (float[3,3] y) { y = com.microsoft.Inverse(x) }")
    undefined.opset_import.add(domain="com.microsoft", version=1)
    models.write_case(suite, undefined)
    done, changes = qualify(cli, suite, sys.executable, sys.executable, "--mode=validate", "--optimisation=disable")
    (new,) = read_results(cli.home / "qualify/new")["results"]
    assert (done.code, changes, new["reference"], new["reference_from_base"]) == (0, {}, "cpu", True), done.text


def test_a_rules_time_limit_holds_for_the_reference_of_a_timing(cli, suite):
    models.write_case(suite / "bare")
    rules = models.write_rules(cli.home / "rules.json", {"case": "bare", "timeout": 120})
    limits = ("--timeout", 0.0001, "--tolerances", rules, "--max-rounds", 4)
    done, _ = qualify(cli, suite, sys.executable, sys.executable, *limits)
    assert read_results(cli.home / "qualify/new")["results"][0]["timing"], done.text


def test_a_slip_in_naming_a_build_is_pointed_out(cli, suite):
    line = ["qualify", models.good(suite), "-e", "cpu", "--mode", "validate", "--base", sys.executable, "--new"]
    done = cli(*line, sys.executable)
    assert "--base and --new are both" in done.err and done.out.endswith("no timing was compared\n")
    done = cli(*line, "venv/bin/pythn", env={"DOCKER_HOST": f"unix://{cli.home}/absent"})
    assert done.code == 3 and "'venv/bin/pythn' is not a Python interpreter" in done.err
    assert not (cli.home / "qualify/summary.md").exists()


def test_it_takes_a_runs_verdict_out_of_its_folder_and_is_not_posted_as_a_run(cli, suite):
    assert cli.validate(models.good(suite)).code == 0 and (cli.folder / "junit.xml").exists()
    done = cli("qualify", suite, "-e", "cpu", "--mode", "validate", *SAME_BUILD, "-o", cli.folder)
    left = {path.name for path in cli.folder.iterdir()}
    assert (done.code, left) == (0, {"base", "new", "qualify.html", "qualify.json", "summary.md", "journal.jsonl"})
    done = cli("post", cli.folder, "--db", "history.db")
    assert done.code == 2 and "this is a qualification" in done.err and not (cli.home / "history.db").exists()
    assert cli("post", cli.folder / "new", "--db", "history.db").code == 0


def test_an_interruption_does_not_recommend_the_resume_that_it_refuses(cli, suite):
    models.good(suite / "a")
    models.endless(suite / "b")
    process = cli.start("qualify", suite, "-e", "cpu", "--jobs", 1, *SAME_BUILD)
    wait_for((cli.home / "qualify/base/journal.jsonl").exists)
    process.send_signal(signal.SIGINT)
    done, summary = cli.finish(process), (cli.home / "qualify/base/summary.md").read_text()
    assert done.code == 130
    assert all("run the same command again" in text and "--resume" not in text for text in (done.err, summary))


def test_a_build_is_surveyed_once(tmp_path):
    with open_pool(Settings(), tmp_path) as pool:
        assert survey(pool, [TARGETS["cpu"]]) is survey(pool, [TARGETS["cpu"]])


def test_it_says_which_models_it_cannot_check(cli, suite, tmp_path):
    models.write_case(suite / "recent-bare")
    models.good(suite / "recent-stored")
    models.write_case(suite / "hopeless", "g (float[1,4] x) => (float[1,4] y) { y = Unheard(x) }")
    for name in ("recent-expected", "skipped"):
        models.good(suite / name)
    rules = {"case": "recent-expected", "action": "xfail", "expect": "error", "strict": False}
    rules = models.write_rules(cli.home / "rules.json", rules, {"case": "skipped", "action": "skip"})
    base = build_with(tmp_path / "base", BY_NAME.format(refuses="recent", faulty=False))
    done, changes = qualify(cli, suite, base, sys.executable, "--skips", rules)
    assert (done.code, {case: each["kind"] for case, each in changes.items()}) == (
        4,
        dict.fromkeys(("recent-bare", "recent-stored", "hopeless"), "not checked")
        | {"recent-expected": "fixed", "skipped": "excused"},
    )
    assert "UNDECIDED: 0 worse, 1 not worse, 3 undecided; 3 could not be checked; 1 excused by a rule" in done.out
    assert "the new build agrees with itself" in changes["recent-bare"]["text"]
    assert json.loads((cli.home / "qualify/qualify.json").read_text())["go"] is False


@pytest.mark.slow
def test_the_slower_operator_is_named_everywhere_and_only_measured_figures_are_stored(cli, suite, tmp_path):
    models.write_case(suite / "<b>net|1", HEAVY)
    new = build_with(tmp_path / "new", SLOW_OPERATOR.format(operator="Softmax", copies=50))
    done, changes = qualify(cli, suite, sys.executable, new)
    profile = changes["<b>net|1"]["profile"]
    assert (done.code, profile["operators"][0]["operator"], profile["nodes"][0]["node"]) == (1, "Softmax", "spread")
    summary = (cli.home / "qualify/summary.md").read_text()
    assert "spread (Softmax)" in done.out and "| node | spread (Softmax) |" in summary and "<b>" not in summary
    assert summary.splitlines()[1] == "## NO-GO: 1 worse, 0 not worse, 0 undecided"
    with chromium() as browser:
        for viewport in (DESKTOP, PHONE):
            with opened(browser, cli.home / "qualify/qualify.html", viewport=viewport) as page:
                assert page.inner_text(".profile tbody th") == "Softmax (1 node)"
                assert_legible(page)
    for side in ("base", "new"):
        (timing,) = (each["timing"] for each in read_results(cli.home / "qualify" / side)["results"])
        latency = timing["latency_ms"]
        assert latency["median_low"] <= latency["median"] <= latency["median_high"] and timing["workload"]
        assert latency["median"] * 2e6 == pytest.approx(round(latency["median"] * 2e6), abs=0.01)  # the clock's ticks


@pytest.mark.slow
def test_nodes_that_are_no_longer_fused_are_named(cli, suite, tmp_path):
    models.write_case(suite, GELU)
    done, _ = qualify(cli, suite, sys.executable, build_with(tmp_path / "new", UNFUSED))
    assert done.code == 1 and "No longer fused: 1 Erf node (curve)." in done.out, done.text


@pytest.mark.network
@pytest.mark.slow
def test_a_real_difference_between_two_releases_is_named(cli, suite, oldest_python):
    """CumSum was rewritten after 1.17, so going back is a slowdown, and coming forward a speed-up."""
    model = """g (float[512,256] x) => (float[512,256] y) <int64 axis = {1}> {
        a = Tanh(x) \n [running] c = CumSum(a, axis) \n y = Sigmoid(c) }"""
    models.write_case(suite, model)
    done, changes = qualify(cli, suite, sys.executable, oldest_python)
    assert (done.code, changes["suite"]["profile"]["operators"][0]["operator"]) == (1, "CumSum"), done.text
    done, changes = qualify(cli, suite, oldest_python, sys.executable)
    assert (done.code, changes["suite"]["effect"]) == (0, "better"), done.text


@pytest.mark.gpu
def test_on_a_gpu_a_nodes_time_is_that_of_its_kernels(cli, suite, tmp_path):
    model = """g (float[1,1024,1024] x) => (float y) {
        [spread] s = Softmax(x) \n m = MatMul(s, x) \n y = ReduceMean <keepdims=0> (m) }"""
    models.write_case(suite, model, ([np.ones((1, 1024, 1024), np.float32)], [np.array(1, np.float32)]))
    base, new = (build_with(tmp_path / str(n), SLOW_OPERATOR.format(operator="Softmax", copies=n)) for n in (1, 400))
    done, changes = qualify(cli, suite, base, new, "--time-budget", 1, target="cuda")
    softmax = next(each for each in changes["suite"]["profile"]["operators"] if each["operator"] == "Softmax")
    assert done.code == 1 and softmax["new_ms"] > 0.5, done.text  # launching it takes a hundredth of that
