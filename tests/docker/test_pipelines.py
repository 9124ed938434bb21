"""The CI jobs. test_docker.py runs the Azure job's steps."""

import os
import re
import shutil
import subprocess
import sys

import pytest
import yaml

from tests.support import models
from tests.support.command import ROOT
from tests.support.pipelines import run_azure
from tests.support.runs import result, run, stored

AZURE = ["vendor.azure-pipelines", "--data-transform", "azure-pipelines", "--regex-variant", "nonunicode"]
JOBS = {
    "azure-pipelines.yml": AZURE,
    **{f".azure/{path.name}": AZURE for path in sorted((ROOT / ".azure").iterdir())},
    "examples/github-actions.yml": ["vendor.github-workflows"],
    "examples/github-pull-request.yml": ["vendor.github-workflows"],
}


@pytest.mark.parametrize("name", JOBS)
def test_a_job_fits_its_schema_and_a_misspelt_key_does_not(name, tmp_path):
    (tmp_path / "bad.yml").write_text(
        re.sub("(?i)timeout-?(in)?minutes|steps(?=:)", "misspelt", (ROOT / name).read_text())
    )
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
    assert found and not any("${{" in script or "sudo" in script for script in found)
    done = subprocess.run(
        ["shellcheck", "-s", "bash", "-"],
        input="\n".join(f"(\n{text}\n)" for text in found),
        text=True,
        capture_output=True,
    )
    assert not re.search(r"\((warning|error)\)", done.stdout), done.stdout


@pytest.mark.parametrize(("pools", "secrets"), [([], {"HF_TOKEN": "hf_secret"}), (["a10"], {})])
def test_the_azure_job_can_run_again_and_hands_on_the_token_if_there_is_one(tmp_path, pools, secrets):
    """Each script is a stand-in that prints how it was called, and the second build gives another image."""
    (tmp_path / "scripts").mkdir()
    for script in ("run_perf_docker.sh", "scripts/build_image.sh", "scripts/modeltests.sh"):
        (tmp_path / script).write_text(
            'echo "token ${HF_TOKEN-unset}: $*"; mkdir -p "$BUILD_DIRECTORY" "$ARTIFACTS/result"\n'
            '[[ $0 != *build* ]] || echo "image-$SYSTEM_JOBATTEMPT" >"$ARTIFACTS/$FOLDER/image.txt"'
        )
        (tmp_path / script).chmod(0o755)
    variables = dict.fromkeys(
        ["Build.BuildId", "Build.SourceVersion", "System.CollectionUri", "System.TeamProjectId"], "1"
    )
    variables |= {"Agent.TempDirectory": str(tmp_path), "Build.ArtifactStagingDirectory": str(tmp_path / "staging")}
    parameters = {"groups": ["zoo", "mine"], "pools": pools, "pushTo": "ort"}
    for attempt in (1, 9, 10):
        ran = run_azure(parameters, variables | secrets, {"PATH": os.defpath}, attempt=attempt, checkout=tmp_path)
        assert not any(end.returncode for end in ran.values()), ran
    said = {step.rpartition(": ")[2]: end.stdout for step, end in ran.items()}
    assert said["Test zoo"].startswith(f"token {secrets.get('HF_TOKEN', 'unset')}: -d image-10 -o zoo")
    assert ("--models=zoo --models=mine" in said["Build the image"]) == (not pools)
    assert not pools or "shard.a10.1.attempt-10/zoo" in said["Merge zoo"]


def script_of(name, title):
    jobs = yaml.safe_load((ROOT / name).read_text())["jobs"]
    steps = (jobs[-1] if isinstance(jobs, list) else [*jobs.values()][-1])["steps"]
    (script,) = scripts([step for step in steps if title in (step.get("name"), step.get("displayName"))])
    return script


@pytest.mark.parametrize(
    ("name", "shell", "error"),
    [("azure-pipelines.yml", "-c", "type=error"), ("examples/github-actions.yml", "-ec", "::error::")],
)
def test_the_perf_gate_fails_while_it_is_undecided_and_on_a_slowdown(cli, name, shell, error):
    (cli.home / "scripts").symlink_to(ROOT / "scripts")
    ends = []
    for days, ms in ((range(2), 10), (range(2, 12), 10), (range(12, 16), 13)):
        for day in days:
            stored(cli.home / "nights" / str(day), run(result("a", ms + day / 1000), day=day))
        cli("post", "nights")
        done = cli(script_of(name, "Perf gate"), program=["bash", shell])
        ends.append((done.code, error in done.out))
    assert ends == [(4, True), (0, False), (1, False)]


def test_an_unchecked_group_fails_its_step_in_both_jobs(tmp_path):
    """The scripts are stand-ins, and only the first group ends with exit 4."""
    (tmp_path / "scripts").mkdir()
    for script in ("run_perf_docker.sh", "scripts/modeltests.sh"):
        (tmp_path / script).write_text('[[ $* != *"-o vague"* ]] || exit 4')
        (tmp_path / script).chmod(0o755)
    for pools, step in (([], "Test vague"), (["a10"], "on_a10_1: Test vague")):
        parameters = {"groups": ["vague", "sound"], "pools": pools, "image": "ort"}
        staging = tmp_path / f"{len(pools)} pools/staging"
        variables = {"Agent.TempDirectory": str(tmp_path), "Build.ArtifactStagingDirectory": str(staging)}
        ran = run_azure(parameters, variables, {"PATH": os.defpath}, checkout=tmp_path)
        assert (ran[step].returncode, ran[step.replace("vague", "sound")].returncode) == (4, 0)
    script = script_of("examples/github-actions.yml", "Test the groups")
    env = {"PATH": os.defpath, "MODEL_GROUPS": "vague sound"}
    assert subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=env).returncode == 4


def test_the_pull_request_job_publishes_the_verdict_or_that_there_is_none(cli, tmp_path):
    (cli.home / "modeltests").symlink_to(ROOT)
    for side in ("base", "new"):
        (tmp_path / side).symlink_to(sys.prefix)
    models.write_case(cli.home / "models/unknown", "g (float[1,4] x) => (float[1,4] y) { y = Unheard(x) }")
    env = {"RUNNER_TEMP": tmp_path, "GITHUB_STEP_SUMMARY": tmp_path / "summary", "TARGETS": "cpu"}
    for suite, code, title in (("absent", 2, "## NO VERDICT"), ("models/unknown", 4, "## UNDECIDED: 0 worse")):
        steps = [script_of("examples/github-pull-request.yml", each) for each in ("Qualify", "Publish the summary")]
        assert [cli(step, program=["bash", "-ec"], env=env | {"SUITE": suite}).code for step in steps] == [code, 0]
        assert title in (tmp_path / "summary").read_text()
        shutil.rmtree(cli.home / "qualify")
