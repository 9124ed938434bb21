"""Crashes, hangs, signals and --resume."""

import signal

import psutil
import pytest

from tests.support import models
from tests.support.command import busy_worker, is_gone, kill_both_attempts, wait_for
from tests.support.faults import plant
from tests.support.kills import kill_and_resume, write_suite


@pytest.fixture
def stuck(cli, suite):
    """A run that has finished case `a`, and is inside the endless loop of `b`."""
    models.good(suite / "a")
    models.endless(suite / "b")
    models.good(suite / "c")
    process = cli.start("run", suite, "-e", "cpu", "--mode", "validate", "--jobs", 1, "--diagnose-budget", 1)
    wait_for(cli.journalled)
    return process, busy_worker(process)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV])
def test_a_killed_worker_costs_one_result(cli, suite, stuck, number):
    process, _ = stuck
    kill_both_attempts(process, number)
    done = cli.finish(process)
    assert (done.code, done.statuses) == (1, {"a": "pass", "b": "crash", "c": "pass"})
    assert number.name in done.result("b")["message"]
    assert cli.validate(suite, "--resume", "--timeout", 1).statuses["b"] == "timeout"  # a crash is tried again
    assert not list(cli.scratch.iterdir())


def test_an_endless_loop_times_out(cli, suite):
    models.endless(suite / "a")
    models.good(suite / "b")
    done = cli.validate(suite, "--timeout", 2)
    assert (done.code, done.statuses) == (1, {"a": "timeout", "b": "pass"})
    assert "after 2 s (--timeout) while running" in done.result("a")["message"]


def test_a_hang_that_ignores_sigterm_is_killed_with_its_children(cli, suite, tmp_path):
    fault = f"""
        class Session(Base):
            def __init__(self, path, *arguments, **options):
                if "probe" not in os.path.basename(path):
                    signal.signal(signal.SIGTERM, signal.SIG_IGN)
                    if child := os.fork():
                        open({str(tmp_path / "child")!r}, "w").write(str(child))
                    time.sleep(600)
                super().__init__(path, *arguments, **options)
    """
    rules = models.write_rules(cli.home / "rules.json", {"timeout": 2})
    done = cli.validate(models.good(suite), "--tolerances", rules, env=plant(tmp_path / "fault", fault))
    assert done.statuses == {"suite": "timeout"} and "while loading" in done.result("suite")["message"]
    child = int((tmp_path / "child").read_text())
    assert wait_for(lambda: not psutil.pid_exists(child) or is_gone(psutil.Process(child)))


def test_running_out_of_memory_is_an_error_and_a_leak_is_not_passed_on(cli, suite, tmp_path):
    greedy = "g (int64[2] n) => (float[a,b] y) { y = ConstantOfShape(n) }"
    models.write_case(suite / "greedy", greedy, ([models.np.array([10**7, 10**7])], [models.X]))
    for name in "abcd":
        models.good(suite / name)
    leak = """
        leaked = []
        class Session(Base):
            def run(self, *arguments):
                if not self.is_probe:
                    leaked.append(np.ones(300 << 20, np.uint8))
                if len(leaked) > 1:
                    os.kill(os.getpid(), signal.SIGKILL)
                return super().run(*arguments)
    """
    done = cli.validate(suite, env=plant(tmp_path / "fault", leak))
    assert done.statuses == {**dict.fromkeys("abcd", "pass"), "greedy": "error"}
    assert "out of memory" in done.result("greedy")["message"]


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_an_ended_run_leaves_nothing_running_and_resumes(cli, suite, stuck, number, code):
    process, _ = stuck
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(number)
    done = cli.finish(process)
    assert (done.code, done.data["run"]["complete"]) == (code, False)
    assert done.statuses == ({} if number == signal.SIGKILL else {"a": "pass"})
    assert done.text.count("finished results are kept") == (number != signal.SIGKILL)
    wait_for(lambda: all(map(is_gone, family)) and not list(cli.scratch.iterdir()))

    done = cli.validate(suite, "--resume", "--timeout", 2)
    assert done.statuses == {"a": "pass", "b": "timeout", "c": "pass"}
    assert (done.data["run"]["reused"], done.data["run"]["complete"], cli.journalled()) == (1, True, 3)


def test_a_second_run_cannot_write_into_the_same_folder(cli, suite, stuck):
    done = cli.validate(suite / "a")
    assert done.code == 2 and "another run is writing" in done.err
    assert cli.journalled() == 1


def test_resume_reuses_only_what_has_not_changed(cli, suite):
    for name in ("same", "model", "data", "rule", "config", "new-set"):
        models.good(suite / name)
    models.with_external_weights(suite / "weights")
    models.off_by(suite / "failed", 1)
    cli.validate(suite)
    models.write_case(suite / "model", models.DOUBLE.replace("Add", "Sub"))
    models.off_by(suite / "data", 1)
    models.with_external_weights(suite / "weights", 4)
    models.write_case(suite / "new-set", models.DOUBLE, ([models.X], [2 * models.X]), ([models.X], [models.X]))
    (suite / "config/config.txt").write_text("per_sample_tolerance: 0")
    rules = models.write_rules(cli.home / "rules.json", {"case": "rule", "atol": 0})
    done = cli.validate(suite, "--resume", "--tolerances", rules)
    assert (done.code, done.data["run"]["reused"]) == (1, 2)
    assert {case for case, status in done.statuses.items() if status == "pass"} == {"same", "rule", "config"}
    assert done.result("rule")["outputs"][0]["atol"] == done.result("config")["outputs"][0]["atol"] == 0
    assert (done.folder / done.result("failed")["log"]).exists()


def test_resume_times_what_was_only_validated(cli, suite):
    cli.validate(models.good(suite))
    assert cli("run", suite, "-e", "cpu", "-t", 3, "--resume").result("suite")["timing"]


@pytest.mark.network
def test_resume_never_reuses_another_runtimes_result(cli, suite, oldest_python):
    cli.validate(models.good(suite))
    done = cli.validate(suite, "--resume", "--python", oldest_python)
    assert (done.code, done.data["run"]["reused"], len(done.data["results"])) == (0, 0, 1)


def test_a_new_run_replaces_only_its_own_files(cli, suite):
    old_log = cli.folder / cli.validate(models.off_by(suite, 1)).result("suite")["log"]
    theirs = [cli.folder / "notes.txt", cli.folder / "logs/mine.log"]
    for path in theirs:
        path.write_text("keep")
    before = {path: path.stat().st_mtime_ns for path in models.good(suite).rglob("*")}
    assert cli.validate(suite).code == 0
    assert not old_log.exists() and cli.journalled() == 1 and all(path.exists() for path in theirs)
    assert before == {path: path.stat().st_mtime_ns for path in suite.rglob("*")}


def test_a_full_disk_exits_3_and_is_not_a_pass(cli, suite):
    cli.validate(models.good(suite))
    (cli.folder / "journal.jsonl").unlink()
    (cli.folder / ".results.json.partial").symlink_to("/dev/full")
    done = cli.validate(suite, "--resume")
    assert done.code == 3 and "results.json: the disk is full" in done.err
    assert not done.data["run"]["complete"] and done.statuses == {}


def test_runs_that_are_killed_at_random_resume_to_the_same_verdicts_and_files(cli, suite):
    arguments = ["run", write_suite(suite, 24), "-e", "cpu", "--mode", "validate"]
    assert [wrong for _, wrong in kill_and_resume(cli, arguments, 4, seed=0)] == [[]] * 4


def test_resume_clears_what_a_kill_left_half_made(cli, suite):
    done = cli.validate(models.off_by(suite, 1))
    before, stem = sorted(cli.folder.rglob("*")), done.result("suite")["evidence"].removeprefix("failures/")
    for name in (".fail.csv.partial", f"logs/.{stem}.log.partial", f"failures/other.{'0' * 12}/.rules.json.partial"):
        (cli.folder / name).parent.mkdir(exist_ok=True)
        (cli.folder / name).touch()
    (cli.scratch / f"modeltests-{'0' * 16}").mkdir()
    (theirs := cli.scratch / "modeltests-datasets").mkdir()
    cli.validate(suite, "--resume")
    assert (sorted(cli.folder.rglob("*")), list(cli.scratch.iterdir())) == (before, [theirs])


def test_another_tools_report_is_kept(cli, suite):
    cli.folder.mkdir()
    (cli.folder / "junit.xml").write_text("<theirs/>")
    assert cli.validate(models.good(suite)).code == 0
    assert (cli.folder / "junit.xml.1").read_text() == "<theirs/>"
