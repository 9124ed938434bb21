"""The CI jobs. test_docker.py runs the Azure job's steps."""

import re
import shutil
import subprocess
import sys

import pytest
import yaml

from tests.support.command import ROOT

AZURE = ["vendor.azure-pipelines", "--data-transform", "azure-pipelines", "--regex-variant", "nonunicode"]
JOBS = {
    "azure-pipelines.yml": AZURE,
    ".azure/fan-out.yml": AZURE,
    "examples/github-actions.yml": ["vendor.github-workflows"],
}


@pytest.mark.parametrize("name", JOBS)
def test_a_job_fits_its_schema_and_a_misspelt_key_does_not(name, tmp_path):
    (tmp_path / "bad.yml").write_text(re.sub("(?i)timeout-?(in)?minutes", "timeOut", (ROOT / name).read_text()))
    check = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", *JOBS[name]]
    assert [
        subprocess.run([*check, path], capture_output=True).returncode for path in (ROOT / name, tmp_path / "bad.yml")
    ] == [0, 1]


def scripts(node):
    if isinstance(node, dict):
        yield from (text for key, text in node.items() if key in ("bash", "run") and isinstance(text, str))
        node = list(node.values())
    for item in node if isinstance(node, list) else ():
        yield from scripts(item)


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="shellcheck is not installed")
@pytest.mark.parametrize("name", JOBS)
def test_a_jobs_scripts_are_sound_and_take_parameters_as_data(name):
    found = list(scripts(yaml.safe_load((ROOT / name).read_text())))
    assert len(found) >= 5 and not any("${{" in script or "sudo" in script for script in found)
    done = subprocess.run(
        ["shellcheck", "-s", "bash", "-"],
        input="\n".join(f"(\n{text}\n)" for text in found),
        text=True,
        capture_output=True,
    )
    assert not re.search(r"\((warning|error)\)", done.stdout), done.stdout
