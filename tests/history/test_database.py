"""The same tests on SQLite, MySQL and MariaDB."""

import json
import os
import signal
import socket
import sqlite3
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from sqlalchemy import text

from modeltests.common.errors import MachineError, UserError
from modeltests.history import posting, schema, tables
from modeltests.history.database import PASSWORD_VARIABLE, open_history
from modeltests.history.posting import Origin
from modeltests.history.workflow import review
from modeltests.results.folder import ResultFolder
from modeltests.results.records import Status
from modeltests.runner.output import publish
from tests.support.browser import chromium, contrast, opened
from tests.support.command import ROOT
from tests.support.databases import PASSWORD, database_server
from tests.support.runs import commit, result, run, stored

pytestmark = pytest.mark.xdist_group("database")
NASTY = "'); DROP TABLE x; -- <script>alert(1)</script> 😀 %s"


@pytest.fixture(scope="module")
def server():
    """Gives the function that makes a database on a server of this kind."""
    with ExitStack() as stack:
        yield cache(lambda kind: stack.enter_context(database_server(kind)))


@pytest.fixture(params=["sqlite", "mysql", pytest.param("mariadb", marks=pytest.mark.slow)])
def db(request, tmp_path, monkeypatch, cli):
    monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)
    cli.env[PASSWORD_VARIABLE] = PASSWORD
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/history.db"
    return request.getfixturevalue("server")(request.param)(f"db{uuid.uuid4().hex}")


def post(db, *runs, url=""):
    with open_history(db, create=True) as engine:
        return posting.post(engine, [("zoo", each) for each in runs], Origin(url=url))


def rows(db, table):
    with open_history(db) as engine, engine.connect() as connection:
        return [dict(row._mapping) for row in connection.execute(text(f"SELECT * FROM {table}"))]


def everything(db):
    return {name: rows(db, name) for name in tables.metadata.tables}


def nightly(days=40):
    """Two models slow down with a new driver on day 20, one is faster from day 30, and one only has a spike."""
    random = np.random.default_rng(0)
    for day in random.permutation(days).tolist():  # posted in any order
        levels = {
            "a": 1.06 if day >= 20 else 1,
            NASTY: 1.1 if day >= 20 else 1,
            "c": 0.8 if day >= 30 else 1,
            "d": 1 + (day == 38),
        }
        results = [result(case, 10 * level * random.normal(1, 0.005)) for case, level in levels.items()]
        yield run(*results, result("broken", status=Status.MISMATCH), day=day, driver="580" if day >= 20 else "570")


def test_post_py_keeps_both_commits_feeds_the_old_tables_and_changes_nothing_the_second_time(cli, db):
    post(db, run(result("gone", 1), day=0))
    timed = [
        result(NASTY, ms, target) for target, ms in {"cpu": 40, "cuda": 10, "tensorrt": 5, "trt-native": 4}.items()
    ]
    stored(
        cli.home / "result/zoo", run(*timed, result("bad", None, "cuda-fp16", Status.MISMATCH, message="why"), day=1)
    )
    line = [
        "-r",
        "result",
        "-c",
        "pipeline",
        "-u",
        "https://ci/1",
        "-t",
        "10.9",
        "-b",
        "other",
        "-d",
        "2020-01-01T00:00:00Z",
    ]
    line += ["--use_tensorrt_oss_parser", "False", "--db", db]
    assert cli(*line, program=[sys.executable, ROOT / "scripts/post.py"]).code == 0
    before = everything(db)
    assert "already posted" in cli("post", "result", "--db", db).out and everything(db) == before
    posted = before["modeltests_runs"][-1]
    assert (posted["commit_id"], posted["pipeline_commit"], posted["branch"]) == (commit(1), "pipeline", "main")
    assert str(posted["commit_date"]).startswith("2026-01-01 22:00:00")

    assert rows(db, "ep_model_fails") == [
        {
            "Model": "bad",
            "Ep": "ORT-CUDAFp16",
            "ErrorType": "result accuracy issue",
            "ErrorMessage": "why",
            "Group": "zoo",
        }
    ]
    latency, status, memory = (
        {row["Model"]: row for row in rows(db, name)}
        for name in ("ep_model_latency", "ep_models_status", "ep_model_memory")
    )
    columns = "Model,CpuFp32,CudaEpFp32,TrtEpFp32,StandaloneFp32,TrtGain-CudaFp32,EpGain-TrtFp32,CudaEpFp16,TrtEpFp16,"
    columns += "StandaloneFp16,TrtGain-CudaFp16,EpGain-TrtFp16,Group"
    assert list(latency[NASTY].items())[:7] == list(
        zip(columns.split(","), [NASTY, 40, 10, 5, 4, 50, -25], strict=False)
    )
    assert (list(latency["bad"]), list(status["bad"])) == (
        columns.split(","),
        [c for c in columns.split(",") if "Gain" not in c],
    )
    assert (status[NASTY]["CpuFp32"], status["bad"]["CudaEpFp16"], "gone" in status) == ("Pass", "Fail", False)
    assert ",".join(memory[NASTY]) == "Model,CudaFp32,TrtFp32,StandaloneFp32,CudaFp16,TrtFp16,StandaloneFp16,Group"
    over_time = rows(db, "ep_latency_over_time")
    assert ",".join(over_time[0]) == "UploadTime,CommitId,Model,Ep,Latency,ReportUrl,ModelGroup" and len(over_time) == 5


def test_concurrent_first_posts_each_land_once(db):
    with ThreadPoolExecutor(8) as threads:
        new = list(threads.map(lambda n: post(db, run(result("a", 1), result(f"b{n % 4}", 1), day=n % 4))[0], range(8)))
    assert (sum(new), len(rows(db, "modeltests_results")), len(rows(db, "modeltests_series"))) == (4, 8, 5)


def test_a_post_that_is_killed_halfway_leaves_the_database_as_it_was(cli, db):
    post(db, run(result("a", 1)))
    before = everything(db)
    for day, group in enumerate("xy", 1):
        stored(cli.home / "result" / group, run(*(result(f"{group}{n}", 1) for n in range(3000)), day=day))
    script = f"""
import os, sys
from modeltests.cli.main import main
from modeltests.history import posting
figures = posting._figures
posting._figures = lambda result: os.kill(os.getpid(), 9) if result.case == "y5" else figures(result)
main(["post", "result", "--db", {db!r}])"""
    assert cli(program=[sys.executable, "-c", script]).code == -signal.SIGKILL and everything(db) == before


def test_a_migration_keeps_the_data_and_a_newer_database_is_refused(db, monkeypatch):
    post(db, run(result("a", 1)))
    with monkeypatch.context() as later:
        later.setattr(
            schema,
            "MIGRATIONS",
            [*schema.MIGRATIONS, lambda c: c.exec_driver_sql("ALTER TABLE modeltests_runs ADD extra INTEGER")],
        )
        assert rows(db, "modeltests_runs")[0]["extra"] is None and rows(db, "modeltests_version") == [{"version": 5}]
    with pytest.raises(UserError, match="too new"):
        rows(db, "modeltests_runs")


def test_a_series_of_version_1_goes_on_while_its_content_or_its_workload_is_the_same(cli, db, monkeypatch):
    def night(day, ms, content, workload):
        return run(result("a", ms, content=content, timing={"workload": workload}), day=day)

    with monkeypatch.context() as earlier:
        earlier.setattr(schema, "MIGRATIONS", schema.MIGRATIONS[:1])
        post(db, *(night(day, 10, "first", None) for day in range(10)))
        assert rows(db, "modeltests_version") == [{"version": 1}]
        with pytest.raises(UserError, match="modeltests_workloads"):
            rows(db, "modeltests_workloads")
        before = rows(db, "modeltests_results")
    assert rows(db, "modeltests_results") == before and rows(db, "modeltests_version") == [{"version": 4}]
    post(db, *(night(day, 12, "with a README", "w") for day in (12, 13, 14)))
    assert review(db, 0.02, None).counts == {"undecided": 1}  # nothing links the two yet
    post(db, night(10, 10, "first", "w"), night(11, 10, "first", "w"), night(15, 12, "with a README", "other inputs"))
    found = review(db, 0.02, None)
    assert (found.counts, [each.first_after.commit for each in found.shift_groups]) == ({"worse": 1}, [commit(12)])
    assert cli("history", "accept", "all", "--db", db).code == 0
    post(db, night(16, 12, "with more data", "w"))
    assert review(db, 0.02, None).counts == {"not worse": 1}


def test_posting_again_says_what_differs_and_amend_corrects_it(cli, db, monkeypatch):
    unlabelled = dict.fromkeys(("onnxruntime_branch", "onnxruntime_commit", "onnxruntime_commit_date"))
    stored(cli.folder, run(result("a", 1), result("b", 2), **unlabelled))

    def posted(*flags):
        done = cli("post", "result", "--db", db, *flags)
        runs = rows(db, "modeltests_runs")
        assert done.code == 0 and len(rows(db, "modeltests_results")) == 2 * len(runs)
        return done.text, [(r["commit_id"], str(r["commit_date"])[:10], r["branch"], r["url"]) for r in runs]

    _, first = posted("-c", "abc", "--commit-date", "2026-01-01", "--branch", "mian", "-u", "https://ci/1")
    right = ["-c", "abc", "--commit-date", "2026-02-02", "--branch", "main"]
    said, runs = posted(*right)
    assert runs == first and "branch 'mian', now 'main'" in said and "now '2026-02-02" in said and "--amend" in said
    assert posted(*right, "--amend")[1] == [("abc", "2026-02-02", "main", "https://ci/1")]
    assert [review(db, 0.02, branch).counts for branch in ("mian", "main")] == [{}, {"undecided": 2}]
    done = cli("post", "result", "--db", db, "-c", "def")
    assert done.code == 2 and "commit 'abc', now 'def'" in done.err and "--amend" in done.err
    with monkeypatch.context() as earlier, open_history(db) as engine:  # an earlier release stored a second copy
        earlier.setattr(posting, "_under_other_commits", lambda *_: [])
        posting.post(engine, [("zoo", ResultFolder(cli.folder).read())], Origin("def"))
    assert cli("post", "result", "--db", db, "-c", "third", "--amend").code == 2
    assert [each[0] for each in posted("-c", "def", "--amend")[1]] == ["def"]
    assert posted("-c", "ghi", "--commit-date", "2026-03-03", "--amend")[1] == [("ghi", "2026-03-03", "", "")]
    assert posted("-u", "https://ci/2", "--amend")[1] == [("ghi", "2026-03-03", "", "https://ci/2")]


def test_amend_says_that_a_builds_own_label_stands(cli):
    stored(cli.folder, run(result("a", 1)))
    assert cli("post", "result").code == 0
    done = cli("post", "result", "--branch", "other", "--amend")
    assert "already posted" in done.out and "label says 'main'" in done.err


def test_a_retired_series_is_set_aside_until_it_runs_again(cli, db):
    post(db, *(run(result("a", 10), *[result(NASTY, 10)] * (day < 10), day=day) for day in range(12)))
    done = cli("history", "--db", db, "--strict")
    assert done.code == 4 and NASTY in done.out and f"not run since {commit(9)[:12]} on main, 2026-01-09" in done.out
    assert cli("history", "accept", "stale", "--reason", NASTY, "--db", db).code == 0
    post(db, run(result("a", 10), day=12))
    done = cli("history", "--db", db, "--strict")
    assert (done.code, done.out) == (
        0,
        "NOTHING IS WORSE: 0 worse, 1 not worse, 0 undecided, of 1 series; 1 set aside\n",
    )
    post(db, run(result("a", 10), result(NASTY, 10), day=13), run(result("a", 10), day=14))
    assert review(db, 0.02, None).counts == {"not worse": 1, "undecided": 1}


def test_steps_are_grouped_by_commit_and_gate_until_they_are_accepted(cli, db):
    post(db, *nightly())
    done = cli("history", "--db", db, "--json")
    slower, faster = json.loads(done.out)
    assert (done.code, slower["state"], faster["state"], faster["first_after"]["commit"]) == (
        1,
        "open",
        "faster",
        commit(30),
    )
    assert (slower["last_before"]["commit"], slower["first_after"]["commit"]) == (commit(19), commit(20))
    assert [shift["subject"]["case"] for shift in slower["shifts"]] == [NASTY, "a"] and slower["changed"] == [
        "driver 570 to 580"
    ]
    assert cli("history", "accept", "nothing", "--db", db).code == 2
    assert cli("history", "accept", slower["id"], "--reason", "known", "--db", db).code == 0
    done = cli("history", "--db", db)
    assert "open slowdown" not in done.out and "; 1 failing" in done.out
    post(db, *(run(result("a", 12), result(NASTY, 10), day=day) for day in range(40, 44)))
    states = {(each.state, each.first_after.commit) for each in review(db, 0.02, None, False).shift_groups}
    assert {("open", commit(40)), ("accepted", commit(20)), ("recovered", commit(20))} <= states


def test_accepting_a_small_step_does_not_accept_a_large_one_beside_it(cli, db):
    post(db, *(run(result("a", 10 if day < 10 else 11), day=day) for day in range(13)))
    assert cli("history", "accept", "all", "--db", db).code == cli("history", "--db", db).code == 0
    post(db, *(run(result("a", 20, timing={"unstable": ["noise"]}), day=day) for day in range(13, 25)))
    done = cli("history", "--db", db)
    assert done.code == 1 and "the timings became unstable" in done.out
    assert cli("history", "accept", "all", "--db", db).code == cli("history", "--db", db).code == 0


def test_a_timing_that_is_posted_again_counts_once_and_a_short_series_is_not_called_fine(cli, db):
    post(db, *(run(result("a", 10), day=day) for day in range(10)))
    post(db, *(run(result("a", 14), *(result(f"b{n}", 1) for n in range(count)), day=10) for count in range(3)))
    done = cli("history", "--db", db)
    assert done.code == 0 and "2 series cannot be judged" in done.out


def test_old_csv_folders_are_imported(cli, db):
    folder = cli.home / "old/many-models"
    folder.mkdir(parents=True)
    publish(run(result("=a", 2.5), result("b", status=Status.MISMATCH, message="why")), ResultFolder(folder))
    (folder / "results.json").unlink()
    (other := cli.home / "old/2021").mkdir()
    (other / "benchmark_latency_1.csv").write_text(
        'Model,"TRT EP fp16 \nmean (ms)","TRT v CUDA EP fp16 \ngain (mean) (%)"\nc,1.25,50\n'
    )
    assert cli("post", "old", "-c", "abc", "--db", db).code == 0
    found = {(row["Model"], row["Ep"], row["Latency"], row["ModelGroup"]) for row in rows(db, "ep_latency_over_time")}
    assert found == {("=a", "CudaEpFp32", 2.5, "many-models"), ("c", "TrtEpFp16", 1.25, "2021")}
    assert [row["ErrorType"] for row in rows(db, "ep_model_fails")] == ["result accuracy issue"]


def test_a_wrong_password_exits_3_and_is_not_shown(cli, server):
    url = server("mysql")("secrets").replace("poster", "poster:hunter2")
    stored(cli.folder, run(result("a", 1)))
    done = cli("-r", "result", "--db", url, program=[sys.executable, ROOT / "scripts/post.py"])
    assert done.code == 3 and "Access denied" in done.err and "hunter2" not in done.text


def test_a_driver_that_cannot_authenticate_exits_3(cli, server):
    stored(cli.folder, run(result("a", 1)))
    without = "import sys; sys.modules['cryptography'] = None; import modeltests.__main__"
    line = ["post", "result", "--db", server("mysql")("locked")]
    done = cli(*line, program=[sys.executable, "-c", without], env={PASSWORD_VARIABLE: PASSWORD})
    assert done.code == 3 and "cryptography" in done.err and PASSWORD not in done.text


@pytest.mark.parametrize("greeting", [b"", b"HTTP/1.1 400 Bad Request\r\n\r\n", b"\x02\0\0\0\x0ax"])
def test_a_server_that_is_no_database_is_the_machines_fault(greeting):
    def greet():
        with listener.accept()[0] as connection:
            connection.sendall(greeting)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as thread:
        thread.submit(greet)
        with pytest.raises(MachineError, match="Check the server"):
            post(f"mysql://poster@127.0.0.1:{listener.getsockname()[1]}/history", run(result("a", 1)))


def test_an_old_dashboards_own_table_is_left_alone(tmp_path):
    sqlite3.connect(tmp_path / "old.db").executescript("CREATE TABLE ep_latency_over_time (Model)")
    with pytest.raises(UserError, match="left as it is"):
        post(str(tmp_path / "old.db"), run(result("a", 1)))


def test_version_2_opens_whole(cli):
    sqlite3.connect(cli.home / "old.db").executescript((ROOT / "tests/samples/history-2.sql").read_text())
    done = cli("history", "--db", "old.db", "--strict")
    assert (done.code, done.out) == (
        0,
        "NOTHING IS WORSE: 0 worse, 1 not worse, 0 undecided, of 1 series; 1 set aside\n",
    )


def test_a_comparison_reads_an_older_history_and_leaves_its_version_alone(cli):
    (old := sqlite3.connect(cli.home / "old.db")).executescript((ROOT / "tests/samples/history-1.sql").read_text())
    base = stored(cli.home / "base", run(result("a", 10)))
    assert cli("compare", base, base, "--db", "old.db").code == 0
    assert old.execute("SELECT version FROM modeltests_version").fetchall() == [(1,)]


def test_version_1_opens_whole(tmp_path):
    sqlite3.connect(tmp_path / "old.db").executescript(
        (Path(__file__).parents[1] / "samples/history-1.sql").read_text()
    )
    found = review(str(tmp_path / "old.db"), 0.02, None, False)
    (finding,), series = found.shift_groups, found.judged
    assert (finding.state, finding.first_after.commit, finding.changed, series) == (
        "accepted",
        commit(5),
        ["driver 570 to 580"],
        [True],
    )
    assert finding.shifts[0].reason == "known"


def test_the_dashboard_leads_from_a_finding_to_its_chart_commit_and_build(cli):
    assert cli("dashboard", "-o", "site").code == 2
    db = os.fspath(cli.home / "data/modeltests/history.db")  # the default
    post(db, *nightly(), run(result("a", 3), day=39, gpu="NVIDIA H100"), url="https://ci.example.com/7")
    assert cli("dashboard", "-o", "site").code == 0
    with chromium() as browser, opened(browser, cli.home / "site/index.html", color_scheme="dark") as page:
        assert "; 1 open slowdown, 1 failing, 1 not judged" in page.inner_text("header")
        assert "driver 570 to 580" in page.inner_text("#findings")
        assert page.locator("#latest thead th").all_inner_texts()[2:] == ["NVIDIA A10", "NVIDIA H100"]
        assert contrast(page, "#findings .status") >= 4.5
        page.click("#findings [id$=open] tbody a")
        assert (
            page.inner_text("h1") == NASTY
            and page.locator("svg.chart").count() == 3
            and page.locator("svg .step").count() == 1
        )
        page.locator("svg a circle").nth(20).click()
        links = page.locator("tr:target a")
        assert [links.nth(n).get_attribute("href") for n in (0, 1)] == [
            f"https://github.com/microsoft/onnxruntime/commit/{commit(20)}",
            "https://ci.example.com/7",
        ]
    (cli.home / "site/index.html").write_text("mine")
    assert cli("dashboard", "-o", "site").code == 2
