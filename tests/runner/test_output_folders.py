"""No command loses earlier results or another tool's files, and none leaves an earlier pass standing as its own."""

import json
import shutil
import sys

import pytest

from modeltests.cli.main import dispatch
from modeltests.common.errors import UserError
from modeltests.common.locks import locked
from modeltests.results.folder import ResultFolder
from modeltests.results.run import Run
from modeltests.runner.output import recording, withdrawing_verdict
from tests.runner.test_full_disk import passes_in
from tests.support import models
from tests.support.command import ROOT, read_results

SAMPLE = ROOT / "tests/samples/result-1"


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.no_gpu
def test_runs_that_make_no_result_lose_nothing_and_publish_no_earlier_pass(cli, suite):
    good = cli.validate(models.good(suite)).data
    (wheel := cli.home / "plugin-1.0-py3-none-any.whl").write_text("damaged")
    (empty := cli.home / "empty").mkdir()
    for words in ([suite, "-k", "typo"], [suite, "--plugin", wheel], [suite, "-e", "cuda"], [suite / "typo"], [empty]):
        assert cli("run", "--mode", "validate", *words).code in (2, 3, 5)
        assert not read_results(cli.folder)["results"] and "PASSED" not in (cli.folder / "summary.md").read_text()
        assert read_results(cli.folder / ".earlier") == good and cli.journalled() == 1
        assert list(cli.folder.rglob("*.xml")) == [cli.folder / "junit.xml"]
    done = cli.validate(suite, "--resume")
    assert (done.code, done.data["run"]["reused"]) == (0, 1)
    assert not (cli.folder / ".earlier").exists() and not list(cli.folder.glob("*.1"))
    before = contents(cli.folder)
    assert cli.validate(suite, "--baseline", cli.folder).code == 2 and contents(cli.folder) == before
    assert cli("merge", empty, "-o", cli.folder).code == 2 and not passes_in(cli.folder)
    assert contents(cli.folder)[".earlier/results.json"] == before["results.json"]


class Killed(BaseException):
    """Stands for kill -9: nothing catches it to tidy up."""


def test_a_kill_at_any_move_keeps_the_results_and_all_that_resume_needs(tmp_path, monkeypatch):
    whole = contents(SAMPLE)
    records = {name: content for name, content in whole.items() if name.startswith(("journal", "logs", "failures"))}
    replace, moves, survived = type(tmp_path).replace, 0, False

    def move(path, place):
        if next(allowed, None) is None:
            raise Killed
        return replace(path, place)

    while not survived:
        folder, allowed = ResultFolder(shutil.copytree(SAMPLE, tmp_path / str(moves))), iter(range(moves))
        with monkeypatch.context() as patched:
            patched.setattr(type(tmp_path), "replace", move)
            try:
                with withdrawing_verdict(Run(), folder), recording(Run(), folder, keep=True):
                    folder.withdraw_records()
                survived = True
            except Killed:
                moves += 1
        with withdrawing_verdict(Run(), folder), recording(Run(), folder, keep=True):
            folder.restore_records()
        left = contents(folder.path)
        assert left[".earlier/results.json"] == whole["results.json"] and records.items() <= left.items(), moves
        assert not [name for name in left if name.endswith(".1")], moves
    assert moves > 10


def test_files_of_other_programs_under_our_names_are_kept(cli, suite):
    cli.folder.mkdir()
    theirs = {"journal.jsonl": '{"event": "start"}\n', "results.json": '{"format": 1, "complete": true}'}
    for name, text in theirs.items():
        (cli.folder / name).write_text(text)
    assert cli.validate(models.good(suite), "--resume").code == 0
    theirs["status.csv"] = (cli.folder / "status.csv").read_text().replace("suite", "from-the-old-harness")
    (cli.folder / "status.csv").write_text(theirs["status.csv"])
    assert cli.validate(suite).code == 0
    assert {path.stem: path.read_text() for path in cli.folder.glob("*.1")} == theirs


def test_qualify_keeps_the_earlier_verdict_and_is_kept_out_of_a_folder_in_use(cli, suite):
    model, folder = models.good(suite) / "model.onnx", cli.folder
    assert cli.validate(suite).code == 0
    before = contents(folder)
    two_models = ["qualify", "--base", model, "--mode", "validate", "-o", folder, "--new"]
    two_builds = ["qualify", suite, "--base", sys.executable, "--new", sys.executable, "-o", folder]
    with locked(folder):
        for words in ([*two_models, model], two_builds, ["explain", suite, "-o", folder]):
            done = cli(*words)
            assert done.code == 2 and "another run is writing" in done.err and contents(folder) == before
    assert cli(*two_models, "typo.onnx").code == 2 and not passes_in(folder)
    assert sorted(contents(folder).values()) == sorted(before.values())
    cli(*two_models, model)
    verdict = json.loads((folder / "qualify.json").read_text())
    assert cli(*two_models, "typo.onnx").code == 2 and not (folder / "qualify.json").exists()
    assert json.loads((folder / ".earlier/qualify.json").read_text()) == verdict


def test_explain_does_not_take_another_programs_folder_for_its_own(cli, suite):
    folder = models.good(cli.home / "explained")
    (folder / "explanation.json").write_text('{"why": "mine"}')
    before = contents(folder)
    assert cli("explain", models.off_by(suite, 1), "-e", "cpu").code == 2 and contents(folder) == before


@pytest.mark.parametrize(
    "words",
    [["run", "--typo"], ["run", "--atol", "x"], ["run", "-e", "cudaa"], ["merge"], ["qualify"], ["docker", "--typo"]],
)
def test_a_refused_command_line_leaves_no_earlier_verdict_standing(tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    folder = shutil.copytree(SAMPLE, tmp_path / "result/group")
    where = ["-o", "group", "-p", "."] if words[0] == "docker" else ["-o", "result/group"]
    for more in (["--help"], ["--baseline", "result/group", "--typo"]):
        with pytest.raises(SystemExit):
            dispatch([words[0], *more, *words[1:], *where])
        assert contents(folder) == contents(SAMPLE)
    with pytest.raises((SystemExit, UserError)):
        dispatch([*words, *where])
    assert ResultFolder(folder).read().exit_code == 3 and not passes_in(folder)
    assert contents(folder)[".earlier/results.json"] == contents(SAMPLE)["results.json"]
