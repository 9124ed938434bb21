"""The package, installed far from its checkout."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support.command import ROOT

pytestmark = [pytest.mark.network, pytest.mark.xdist_group("install")]


@pytest.fixture
def checkout(tmp_path):
    """The working tree as a new repository, so that changes not yet committed are tested too."""
    copy = tmp_path / "checkout"
    shutil.copytree(ROOT, copy, symlinks=True, ignore=shutil.ignore_patterns(".*", "result", "Artifact", "*.egg-info"))
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "test"]):
        subprocess.run([*git, *command], check=True)
    return copy


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_passes_builtin_with_the_shipped_rules(cli, checkout, tmp_path, source):
    package = f"git+file://{checkout}"
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "-o", tmp_path / "dist", checkout], check=True)
        (package,) = (tmp_path / "dist").glob("*.whl")
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    subprocess.run([*pip, "install", "-q", "--no-compile", package], check=True)
    shutil.rmtree(checkout)

    program = [venv / "bin/modeltests"]
    done = cli("run", "builtin", "-e", "cpu", "-t", 3, program=program)
    assert (done.code, set(done.statuses.values())) == (0, {"pass"}), done.text
    selection = ["onnx-zoo-models", "-k", "yolov3-12", "-e", "cuda", "--assume-gpu", "NVIDIA A10,sm86", "--json"]
    (row,) = json.loads(cli("list", *selection, program=program).out)
    assert row["compare"] == "detections" and row["atol"] > 0.001
    assert len(list(venv.glob("lib/*/site-packages/modeltests/containers/Dockerfile.*"))) == 2
    shutil.rmtree(venv)
