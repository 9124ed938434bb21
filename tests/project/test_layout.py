"""What may import what."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import models
from tests.support.command import ROOT


@pytest.mark.parametrize(
    ("module", "line", "broken"),
    [
        ("results/folder.py", "", 0),
        ("results/folder.py", "import modeltests.rules.reading", 1),
        ("reports/wording.py", "import modeltests.history.steps", 1),
        ("runner/plan.py", "import onnxruntime", 1),
        ("results/records.py", "import requests", 1),
    ],
)
def test_an_import_against_the_layers_is_caught(tmp_path, module, line, broken):
    shutil.copytree(ROOT / "modeltests", tmp_path / "modeltests", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    with (tmp_path / "modeltests" / module).open("a") as file:
        file.write(line)
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, f"{broken} broken" in done.stdout) == (broken, True), done.stdout


def test_a_runs_parent_imports_nothing_heavy(cli, suite):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import modeltests.__main__"
    done = cli.validate(models.good(suite), program=[sys.executable, "-c", report])
    heavy = {"numpy", "onnx", "onnxruntime", "docker", "sqlalchemy", "requests", "ray"}
    assert (
        done.code == 0
        and heavy & set(loaded := done.out.split()) == set()
        and "modeltests.worker.parent.pool" in loaded
    )
