"""No earlier pass stays standing after a run that could not write."""

import errno
import os
import resource
from pathlib import Path

import pytest

from modeltests.results.folder import ResultFolder
from modeltests.runner.output import recording
from tests.support import models
from tests.support.runs import result, run


def passes_in(folder):
    signs = ("PASSED", '"complete": true', ",Pass")
    files = filter(Path.is_file, folder.iterdir())
    return [path.name for path in files if any(sign in path.read_text() for sign in signs)]


@pytest.mark.parametrize("room", [0, 200, 2000, "no scratch"])
def test_a_resumed_run_on_a_full_disk_takes_the_earlier_pass_down(cli, suite, room):
    assert cli.validate(models.good(suite)).code == 0 and len(passes_in(cli.folder)) == 4
    models.off_by(suite, 0.5)
    if room == "no scratch":
        done = cli.validate(suite, "--resume", "--scratch", suite / "model.onnx/scratch")
    else:
        done = cli.validate(
            suite, "--resume", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
        )
    assert (done.code, passes_in(cli.folder)) == (3, []) and cli.journalled() >= 1
    assert cli.validate(suite, "--resume").code == 1 and not list(cli.folder.glob("*.1"))


def refusing(call, name):
    def refuse(*paths, **options):
        if any(str(path).endswith(name) for path in paths):
            raise OSError(errno.EACCES, "Permission denied")
        return call(*paths, **options)

    return refuse


def test_a_summary_that_can_be_neither_replaced_nor_deleted_is_emptied(tmp_path, monkeypatch):
    with recording(run(result("a")), ResultFolder(tmp_path), keep=False):
        pass
    for call in ("unlink", "rename", "replace"):
        monkeypatch.setattr(os, call, refusing(getattr(os, call), "summary.md"))
    with pytest.raises(PermissionError), recording(run(), ResultFolder(tmp_path), keep=True):
        pass
    assert not passes_in(tmp_path)


def test_a_pass_whose_last_report_cannot_be_written_is_not_left_as_complete(tmp_path, monkeypatch):
    with pytest.raises(PermissionError), recording(run(result("a")), ResultFolder(tmp_path), keep=False):
        monkeypatch.setattr(os, "replace", refusing(os.replace, "status.csv"))
    assert not passes_in(tmp_path) and len(ResultFolder(tmp_path).read().results) == 1
