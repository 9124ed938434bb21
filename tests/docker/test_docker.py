"""The two shell entry points, against a real Docker engine. They share it, so they run one at a time."""

import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

from modeltests.containers import checks
from modeltests.containers.recipe import PARSER_REPOSITORY
from tests.old_harness.test_old_interface import HEADERS, old_list, tables
from tests.runner.test_full_disk import passes_in
from tests.support import custom_ops, models, readme
from tests.support.apt import write_index
from tests.support.builds import slower_wheel
from tests.support.command import ROOT, Command, read_results, wait_for
from tests.support.compiled import write_ort
from tests.support.fake_ort_repository import Repository, slimmed
from tests.support.pipelines import run_azure

pytestmark = [pytest.mark.docker, pytest.mark.xdist_group("docker")]

FRONT_DOOR, BUILD_IMAGE = [ROOT / "run_perf_docker.sh"], [ROOT / "scripts/build_image.sh"]
BASE = ["--base-image", os.environ.get("MODELTESTS_TEST_BASE_IMAGE")]
IMAGE = "modeltests-test-wheel"
CSV_FILES = [f"{name}.csv" for name in HEADERS if name != "fail"]
OFF_BY_ONE = "_run = InferenceSession.run\nInferenceSession.run = lambda *given: [each + 1 for each in _run(*given)]\n"


def docker(*arguments, **options):
    return subprocess.run(["docker", *map(str, arguments)], capture_output=True, text=True, **options).stdout.split()


def remains(cli):
    """What a run must not add to: containers, dangling layers, volumes and temporary files."""
    lists = (["ps", "-aq"], ["images", "-qf", "dangling=true"], ["volume", "ls", "-q"])
    return [*(entry for arguments in lists for entry in docker(*arguments)), *cli.scratch.iterdir()]


@pytest.fixture(autouse=True)
def leaves_nothing_behind(cli):
    before = remains(cli)
    yield
    wait_for(lambda: remains(cli) == before, 10)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    base_python = docker("run", "--rm", "--network=none", BASE[1], "python3", "--version")[1]
    download = ["download", "-q", "--no-deps", "--python-version", base_python, "-d", folder, "onnxruntime"]
    subprocess.run([sys.executable, "-m", "pip", *download], check=True)
    return slimmed(next(folder.glob("*.whl")), folder / "slim")


@pytest.fixture(scope="module")
def image(tmp_path_factory, wheel):
    command = Command(tmp_path_factory.mktemp("build"))
    done = command("-p", "dockerfiles/Dockerfile.cpu", "--wheel", wheel, "-i", IMAGE, *BASE, program=BUILD_IMAGE)
    assert done.code == 0, done.text
    yield IMAGE
    docker("rmi", IMAGE)


@pytest.fixture(scope="module")
def build_tools():
    """Keep the layer with the compile stage's tools, which every build from source would otherwise install again."""
    text = (ROOT / "dockerfiles/Dockerfile.cpu").read_text()
    stage = text[text.index("FROM ${BUILD_IMAGE}") : text.index("COPY ccache")].replace("${BUILD_IMAGE}", BASE[1])
    docker("build", "--network=host", "-t", "modeltests-test-tools", "-", input=stage, check=True)
    yield
    docker("rmi", "modeltests-test-tools")


@pytest.fixture
def name():
    yield "ort-modeltests-test"
    docker("rmi", "ort-modeltests-test")


def start(cli, image, *arguments, group="group", **options):
    cli.folder = cli.home / "result" / group
    options.setdefault("program", FRONT_DOOR)
    return cli.start("-d", image, "-o", group, "-p", cli.home, "-t", 3, *arguments, **options)


def run(cli, *arguments, **options):
    return cli.finish(start(cli, *arguments, **options))


def artifacts(cli, group="group"):
    return read_results(cli.home / "Artifact/result" / group)


@pytest.mark.usefixtures("image", "build_tools")
def test_the_main_job_passes_the_zoo_on_a_sound_branch_and_fails_a_wrong_one(cli, zoo, wheel, name, tmp_path):
    repository = Repository(tmp_path / "repository", wheel)
    repository.git("checkout", "-qb", "modeltests-test")
    first = repository.commit("1.30.0+sound")
    flags = ["-m", zoo, "--repo", repository.path, "--dockerfile", "Dockerfile.cpu", *BASE]
    done = run(cli, name, *flags)
    assert (done.code, list(done.statuses.values())) == (0, ["pass"] * 3), done.text
    assert build_tested(done, name) == ("1.30.0+sound", first)
    assert done.err.index("will be built first") < done.err.index("compiler cache hits: 0")
    assert docker("inspect", "-f", '{{index .Config.Labels "modeltests.onnxruntime.commit"}}', name) == [first]
    assert all(result["timing"] for result in done.data["results"]) and artifacts(cli) == done.data
    left = {path.relative_to(cli.home).as_posix() for path in cli.home.rglob("*") if path.is_file()}
    assert {path for path in left if not path.startswith(("cache/", "locks/"))} == {
        f"{top}result/group/{file}"
        for top in ("", "Artifact/")
        for file in ("results.json", "junit.xml", "journal.jsonl", "summary.md", "report.html", *CSV_FILES)
    }
    quick = ["-k", "mnist-8", "--mode", "validate"]
    assert "is up to date" in run(cli, name, "-m", zoo, *quick, "--rebuild", group="other").err

    (repository.path / "planted.py").write_text(OFF_BY_ONE)
    second = repository.commit("1.30.0+wrong")
    assert build_tested(run(cli, name, *flags, *quick, group="other"), name) == ("1.30.0+sound", first)
    done = run(cli, name, "-m", zoo, "--rebuild", "--resume", "--diagnose-budget", 0)
    assert (done.code, done.statuses["mnist-8"]) == (1, "mismatch"), done.text
    assert build_tested(done, name) == ("1.30.0+wrong", second)
    assert "compiler cache hits: 1" in done.err and done.data["run"]["reused"] == 0


def build_tested(done, image):
    (environment,) = done.data["environments"].values()
    assert environment["onnxruntime_commit"] in done.err and environment["onnxruntime_branch"] == "modeltests-test"
    assert environment["image"] == id_of(image)
    return environment["onnxruntime"], environment["onnxruntime_commit"]


def test_a_baseline_passes_an_unchanged_image_and_fails_a_slowed_one(cli, image, zoo, wheel, name, tmp_path):
    slowed = slower_wheel(wheel, tmp_path / "slowed", 10)
    built = cli("-p", "Dockerfile.cpu", "--wheel", slowed, "-i", name, *BASE, program=BUILD_IMAGE)
    assert built.code == 0, built.text
    quick = ["-m", zoo, "-k", "mnist-8", "--time-budget", 0.2, "--max-rounds", 4]
    quick += ["--session", "intra_op_num_threads=1", "--min-effect", 0.5]  # other tests share the cores
    assert run(cli, image, *quick, group="base").code == 0
    quick += ["--baseline", cli.folder]
    done = run(cli, image, *quick)
    assert done.code == 0 and "0 worse against the baseline" in done.out, done.text
    done = run(cli, name, *quick)
    assert done.code == 1 and "interleaved" in done.out and "FAILED: 1 pass; 1 worse" in done.out, done.text
    assert artifacts(cli) == done.data and "What got slower" in (cli.folder / "summary.md").read_text()


def test_a_failure_keeps_its_exit_code_artifacts_and_a_command_that_reproduces_it(cli, image, tmp_path):
    suite = tmp_path / "odd: suite, é"
    models.off_by(suite / "wrong", 0.05)
    models.off_by(suite / "excused", 0.05)
    (tmp_path / "current").symlink_to(models.with_external_weights(tmp_path / "elsewhere/net").parent)
    (suite / "linked").symlink_to(tmp_path / "current/net")
    rules = models.write_rules(tmp_path / "rules.json", {"case": "excused", "rtol": 0.1})
    done = run(cli, image, "-m", suite, "--tolerances", rules)
    assert (done.code, done.statuses) == (1, {"excused": "pass", "linked": "pass", "wrong": "mismatch"})
    assert (cli.home / "Artifact/result/group" / done.result("wrong")["log"]).exists()
    assert list((cli.home / "Artifact/result/group" / done.result("wrong")["evidence"]).glob("actual.*.pb"))
    again = shlex.split(done.result("wrong")["reproduce"])
    assert [again[again.index("-d") + 1]] == docker("inspect", "-f", "{{.Id}}", image)
    assert cli(program=again).code == 1 and str(cli.home / "Artifact") not in again
    planned = cli("--dry-run", program=again)
    by_hand = cli(program=["bash", "-ec", planned.out])
    assert by_hand.code == 1 and "MISMATCH: wrong on cpu" in by_hand.out and "docker run" in planned.out
    shell = cli.start("--shell", program=again, stdin=subprocess.PIPE)
    assert "model.onnx" in shell.communicate(f"ls {shlex.quote(str(suite))}/wrong; exit 7")[0] and shell.returncode == 7
    assert [result["case"] for result in artifacts(cli, "rerun")["results"]] == ["wrong"]


def test_a_dim_of_the_project_file_may_be_for_a_model_that_the_container_does_not_run(cli, image, suite):
    models.good(suite / "chosen")
    (project := cli.home / "sizes.toml").write_text('dim = ["seq=16"]')
    done = run(cli, image, "-m", suite, "-k", "chosen", "--config", project)
    assert done.code == 0 and done.statuses == {"chosen": "pass"}, done.text


def test_the_zoo_is_downloaded_outside_the_container(cli, image, mirror, suite):
    mirror.add("present", models.good(suite))
    mirror.add("absent", models.off_by(suite, 1)).unlink()
    docker("tag", image, "ort-main")
    cli.folder = cli.home / "result/onnx-zoo-models"
    done = readme.execute(cli, readme.DOCKER, f"-p {cli.home}", env=mirror.env)
    docker("rmi", "ort-main")
    assert (done.code, done.statuses) == (1, {"present": "pass", "absent": "error"})
    assert "HTTP 404" in done.result("absent")["message"]
    assert done.result("absent")["reproduce"].count(f"--mirror {mirror.url} ") == 1
    shutil.rmtree(cli.home / "cache")
    with_password = ["--mirror", mirror.url.replace("//", "//me:hunter2@"), "--dry-run"]
    for flags, words in (([], "--no-config --cache"), (["--stream"], "--env=MODELTESTS_MIRROR=")):
        planned = run(cli, image, *with_password, *flags, group="onnx-zoo-models", env=mirror.env)
        assert re.search(rf"{words}(\S* \S+ --mirror )?{mirror.url}\s", planned.out) and "hunter2" not in planned.text
    done = run(cli, image, "--stream", group="onnx-zoo-models", env=mirror.env)
    assert done.result("absent")["reproduce"].count("--mirror") == 1
    assert done.statuses == {"present": "pass", "absent": "error"} and not list(cli.home.glob("cache/**/*.onnx"))


def test_the_old_command_line_runs_unchanged(cli, image, wheel, tmp_path):
    models.good(tmp_path / "volume/group/0")
    old_list(cli.home / "model_list.json", "net")
    (cli.home / "Release/dist").mkdir(parents=True)
    shutil.copy(wheel, cli.home / "Release/dist")
    line = ["-m", "/perf/model_list.json", "-v", tmp_path / "volume", "-e", "ORT-CPUFp32", "-a", "-a -z -g basic"]
    done = run(cli, image, *line, "-b", "False")
    built = docker("inspect", "-f", "{{.Id}}", f"{image}:dist")
    docker("rmi", f"{image}:dist")
    assert done.code == 0, done.text
    assert [environment["image"] for environment in done.data["environments"].values()] == built
    assert tables(cli.home / "Artifact/result/group")["success"][0][5:8] == ["basic", "False", "net"]


def test_a_dry_run_changes_nothing_and_its_commands_build_and_run(cli, image, wheel, suite, name):
    flags = ["--wheel", wheel, "--dockerfile", "Dockerfile.cpu", *BASE, "--env", "MY_TOKEN=hunter2", "--dry-run"]
    planned = run(cli, name, "-m", models.good(suite), *flags)
    assert (planned.code, docker("images", "-q", name), cli.folder.exists()) == (0, [], False)
    done = cli(program=["bash", "-ec", planned.out])
    assert (done.code, done.statuses) == (0, {"suite": "pass"}) and "hunter2" not in planned.text


WEBGPU = "onnxruntime-ep-webgpu==0.4.0"


@pytest.fixture
def software_gpu():
    """The flags that give a container Chromium's software Vulkan driver."""
    if not (driver := Path("/usr/lib/chromium/vk_swiftshader_icd.json")).exists():
        pytest.skip("Debian's chromium-common is not installed")
    variables = [f"VK_ICD_FILENAMES={driver}", "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER=1"]
    return [f"--mount={driver.parent}", *(f"--env={variable}" for variable in variables)]


def plugin_of(done):
    (environment,) = done.data["environments"].values()
    return environment["plugin"]["version"], environment["image"]


def id_of(image):
    return docker("inspect", "-f", "{{.Id}}", image)[0]


@pytest.mark.network
@pytest.mark.no_gpu
def test_a_plugins_release_is_tested_beside_an_image_and_its_failure_reproduces(cli, image, suite, software_gpu):
    models.good(suite / "right")
    models.off_by(suite / "wrong", 0.5)
    core = id_of(image)
    done = run(cli, image, "-m", suite, "--plugin", WEBGPU, "--mode", "validate", *software_gpu)
    (beside,) = docker("images", "--format", "{{.Repository}}:{{.Tag}}", f"{image}:plugins-*")
    try:
        assert (done.code, done.statuses) == (1, {"right": "pass", "wrong": "mismatch"}), done.text
        assert done.result("right")["placement"].keys() == {"WebGpuExecutionProvider"}
        assert plugin_of(done) == ("0.4.0", id_of(beside)) and id_of(image) == core != id_of(beside)
        again = cli(program=shlex.split(done.result("wrong")["reproduce"]))
        assert again.code == 1 and "MISMATCH: wrong on WebGpu" in again.out and "Step 1" not in again.err
    finally:
        docker("rmi", beside)


@pytest.mark.network
@pytest.mark.slow
def test_a_container_gets_settings_custom_operators_and_originals(cli, image, suite, tmp_path):
    custom_ops.sound(suite / "sound")
    custom_ops.with_swapped_outputs(suite / "swapped")
    write_ort(suite / "net.ort", models.DOUBLE.replace("Add", "Mul"))
    entries = [{"model_name": name, "model_path": f"{name}/model.onnx"} for name in ("sound", "swapped")]
    original = models.write_case(tmp_path / "elsewhere") / "model.onnx"
    entries.append({"model_name": "ort", "model_path": "net.ort", "original_path": str(original)})
    (suite / "list.json").write_text(json.dumps(entries))
    version, site = docker("run", "--rm", "--network=none", BASE[1], "python3", "--version")[1], tmp_path / "site"
    install = ["install", "-q", "--no-deps", "--python-version", version, "--target", site, "onnxruntime-extensions"]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    module = [custom_ops.MODULE, "--mount", site, "--env", f"PYTHONPATH={site}"]
    for named in (module, list(site.glob("*/_extensions_pydll*.so"))):
        done = run(cli, image, "-m", suite / "list.json", "--session", "intra_op_num_threads=1", "--custom-ops", *named)
        assert done.statuses == {"sound": "pass", "swapped": "mismatch", "ort": "mismatch"}, done.text
        assert done.result("sound")["variant"] == {"session": {"intra_op_num_threads": "1"}}
        again = cli(program=shlex.split(done.result("swapped")["reproduce"]))
        assert again.code == 1 and "MISMATCH: swapped on cpu" in again.out, again.text


@pytest.mark.network
@pytest.mark.no_gpu
@pytest.mark.slow
@pytest.mark.usefixtures("build_tools")
def test_an_image_holds_a_plugin_which_changes_without_a_compile(cli, suite, wheel, name, software_gpu, tmp_path):
    repository = Repository(tmp_path / "repository", wheel)
    repository.commit("1.32.0+first")
    subprocess.run([sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", cli.home, WEBGPU], check=True)
    (plugin,) = cli.home.glob("*.whl")
    quick = ["-m", models.good(suite), "--mode", "validate", *software_gpu]

    def build(*flags):
        return cli("-p", "Dockerfile.cpu", "-r", repository.path, "-i", name, *BASE, *flags, program=BUILD_IMAGE)

    done = build("--plugin", "onnxruntime-ep-webgpu==0.0.99")
    assert done.code == 3 and "cannot be downloaded" in done.err and "Step 1" not in done.err
    assert build("--plugin", "onnxruntime_ep_webgpu").code == 2
    assert "with onnxruntime-ep-webgpu==0.3.0" in build("--plugin", "onnxruntime-ep-webgpu==0.3.0").out
    done = build("--plugin", plugin)
    assert f"with {plugin.name}" in done.out and "build.sh" not in done.err
    assert "Step 1" not in build("--plugin", plugin).err
    for flags in ([], ["--plugin", plugin, "-e", "webgpu"]):
        done = run(cli, name, *quick, *flags)
        assert (done.code, plugin_of(done)) == (0, ("0.4.0", id_of(name))), done.text
    assert "--plugin onnxruntime_ep_webgpu" in run(cli, name, *quick, "--dry-run").out
    done = run(cli, name, *software_gpu, "--selftest", "-e", "webgpu", group="builtin")
    assert done.code == 0 and "WebGpu" in (cli.home / "result/selftest/modeltests-selftest.json").read_text(), done.text

    with zipfile.ZipFile(plugin) as archive:
        library = archive.extract("onnxruntime_ep_webgpu/libonnxruntime_providers_webgpu.so", tmp_path / "library")
    done = run(cli, name, *quick, "--plugin", library)
    assert done.code == 0 and "libonnxruntime_providers_webgpu.so" in str(done.data["environments"]), done.text

    repository.commit("1.32.0+second")
    done = run(cli, name, *quick, "--rebuild")
    assert plugin_of(done) == ("0.4.0", id_of(name)) and "1.32.0+second" in str(done.data["environments"])
    done = build()
    assert "with onnx" not in done.out and "build.sh" not in done.err
    assert run(cli, name, *quick, "--plugin", "onnxruntime_ep_webgpu").code == 3


@pytest.fixture
def registry(tmp_path):
    if not shutil.which("docker-registry"):
        pytest.skip("docker-registry is not installed")
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        host, port = spare.getsockname()
    settings = {"version": "0.1", "storage": {"filesystem": {"rootdirectory": str(tmp_path / "registry")}}}
    (tmp_path / "registry.yml").write_text(json.dumps(settings | {"http": {"addr": f"{host}:{port}"}}))
    with subprocess.Popen(
        ["docker-registry", "serve", tmp_path / "registry.yml"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        yield f"{host}:{port}"
        server.terminate()


@pytest.mark.usefixtures("build_tools")
def test_the_azure_job_runs_step_by_step_and_another_pool_pulls_its_image(
    cli, image, wheel, mirror, registry, tmp_path
):
    commit = Repository(tmp_path / "repository", wheel).commit("1.30.0+nightly")
    mirror.add("wrong", models.off_by(tmp_path / "zoo", 1))
    for old in range(1, 4):
        docker("build", "--network=none", "-t", f"ort-nightly:{old}", "-", input=f"FROM {image}\nENV OLD={old}")
    variables = {
        "Agent.TempDirectory": str(cli.scratch),
        "Build.ArtifactStagingDirectory": str(staging := tmp_path / "staging"),
        "Build.BuildId": "4",
        "Build.SourceVersion": "f" * 40,
        "System.CollectionUri": "https://ci.example.com/",
        "System.TeamProjectId": "project",
        "MODELTESTS_DB": str(tmp_path / "history.db"),
        "IMAGE_FLAGS": f"--repo {tmp_path}/repository -p Dockerfile.cpu {' '.join(BASE)}",
        "MODELTESTS_PARTNER_MODELS": str(models.good(tmp_path / "partner")),
    }
    environment = cli.env | {name: str(value) for name, value in mirror.env.items()}
    ran = run_azure({"targets": "cpu", "pushTo": f"{registry}/ort"}, variables, environment)
    tags = docker("images", "--format", "{{.Tag}}", "ort-nightly")
    docker(
        "rmi",
        *(f"ort-nightly:{tag}" for tag in tags),
        *docker("images", "--format", "{{.Repository}}:{{.Tag}}", f"{registry}/ort"),
    )
    assert [done.returncode for done in ran.values()] == [0, 0, 1, 2, 0, 0, 0, 0, 1], ran
    assert "MODELTESTS_MANY_MODELS" in ran["Test many-models"].stderr and sorted(tags) == ["2", "3", "4"]
    assert ran["Publish the summaries"].stdout.count("summary.md") == len(list(staging.glob("result/*/junit.xml"))) == 2
    assert commit[:12] in (page := (staging / "result/dashboard/runs.html").read_text()) and "buildId=4" in page
    reference = (staging / "result/image.txt").read_text().strip()
    zoo = read_results(staging / "result/onnx-zoo-models")
    assert f"-d {reference} --commit {commit}" in zoo["results"][0]["reproduce"] and "@sha256:" in reference
    assert [each["variables"] for each in zoo["environments"].values()] == [{"ALLOW_RELEASED_ONNX_OPSET_ONLY": "1"}]

    given = {"targets": "cpu", "image": reference, "groups": ["partner-models"]}
    ran = run_azure(given, variables | {"MODELTESTS_DB": str(tmp_path / "new.db")}, environment, attempt=2)
    other = run(cli, reference, "--commit", "0" * 40, group="builtin")
    docker("rmi", reference)
    assert {step: done.returncode for step, done in ran.items() if done.returncode} == {"Perf gate": 4}
    assert "Pulling" in ran["Self-test of the targets"].stderr
    assert other.code == 2 and "is not the commit" in other.err


def test_the_azure_job_fans_out_merges_and_misses_no_shard(cli, image, suite, tmp_path):
    for case in "abc":
        models.good(suite / case)
    cli.validate(suite, "-o", last_night := tmp_path / "last-night/partner-models")
    earlier = read_results(last_night)
    earlier["results"][1]["duration_s"] = 100
    (last_night / "results.json").write_text(json.dumps(earlier))
    models.off_by(suite / "c", 1)

    def fan_out(night, **options):
        variables = {"Agent.TempDirectory": str(cli.scratch), "MODELTESTS_PARTNER_MODELS": str(suite)}
        variables |= {"Build.ArtifactStagingDirectory": str(tmp_path / night / "staging"), "Build.BuildId": "4"}
        variables |= {"Build.SourceVersion": "f" * 40, "System.CollectionUri": "https://ci.example.com/"}
        parameters = {
            "targets": "cpu",
            "image": image,
            "groups": ["partner-models"],
            "pools": ["pool-a"],
            "shards": [1, 2],
        }
        ran = run_azure(parameters, variables | {"System.TeamProjectId": "project"}, cli.env, **options)
        return ran, {step: end.returncode for step, end in ran.items() if end.returncode}

    ran, failed = fan_out("whole", earlier=last_night.parent)
    assert failed == {"on_pool_a_2: Test partner-models": 1, "Merge partner-models": 1, "Perf gate": 1}
    first = read_results(tmp_path / "whole/artifacts/shard.pool-a.1.attempt-1/partner-models")
    assert [result["case"] for result in first["results"]] == ["b"]
    merged = read_results(tmp_path / "whole/artifacts/result/partner-models")["results"]
    assert [(each["status"], each["machine"]) for each in merged] == [
        (status, socket.gethostname()) for status in ("pass", "pass", "mismatch")
    ]

    ran, failed = fan_out("gap", lost=["on_pool_a_1", "on_pool_a_2"])
    assert failed == {"Merge partner-models": 2} and "Post to the dashboard" not in ran


@pytest.mark.parametrize(
    ("number", "code"), [pytest.param(signal.SIGINT, 130, marks=pytest.mark.slow), (signal.SIGTERM, 143)]
)
def test_a_signal_stops_this_container_only_and_keeps_partial_results(cli, image, suite, number, code):
    models.good(suite / "a")
    models.endless(suite / "b")
    (bystander,) = docker("run", "-d", "--network=none", image, "sleep", "600")
    env = {"ALLOW_RELEASED_ONNX_OPSET_ONLY": "0", "FROM_HOST": "h", "PRIVATE": "p"}
    process = start(cli, image, "-m", suite, "--jobs", 1, "--env", "GIVEN=a=b", "--env", "FROM_HOST", env=env)
    try:
        wait_for(cli.journalled)
        (ours,) = docker("ps", "-qf", "name=modeltests-")
        inside = set(docker("exec", ours, "env"))
        assert {"ALLOW_RELEASED_ONNX_OPSET_ONLY=0", "FROM_HOST=h", "GIVEN=a=b"} <= inside and "PRIVATE=p" not in inside
        assert docker("inspect", "-f", "{{.HostConfig.NetworkMode}}", ours) == ["none"]
        assert "Read-only" in docker("exec", ours, "sh", "-c", f"touch {suite}/new 2>&1")
        process.send_signal(number)
        done = cli.finish(process)
        assert docker("inspect", "-f", "{{.State.Running}}", bystander) == ["true"]
    finally:
        docker("rm", "-f", bystander)
    assert (done.code, done.statuses, artifacts(cli)["run"]["complete"]) == (code, {"a": "pass"}, False)
    assert done.text.count("finished results are kept") == 1, done.text
    done = run(cli, image, "-m", suite, "--resume", "--timeout", 2, env=env)
    assert (done.code, done.data["run"]["reused"]) == (1, 1)


def test_an_out_of_memory_kill_costs_one_result(cli, image, suite):
    greedy = "g (int64[1] n) => (float[m] y) { y = ConstantOfShape <value = float[1] {1}> (n) }"
    models.write_case(suite / "a", greedy, ([np.array([500_000_000])], [models.X]))
    models.good(suite / "b")
    done = run(cli, image, "-m", suite, "--memory", "600m")
    assert (done.code, done.statuses) == (1, {"a": "crash", "b": "pass"})
    assert "SIGKILL (out of memory)" in done.result("a")["message"]


def test_the_container_does_not_outlive_a_front_door_that_is_killed_outright(cli, image, suite):
    models.good(suite / "a")
    models.endless(suite / "b")
    process = start(cli, image, "-m", suite, "--jobs", 1)
    wait_for(cli.journalled)
    process.kill()
    cli.finish(process)
    wait_for(lambda: not docker("ps", "-aqf", "name=modeltests-"), 30)
    assert run(cli, image, "-m", suite, "--resume", "--timeout", 1).data["run"]["reused"] == 1


def test_a_container_that_is_killed_is_no_pass(cli, image, suite):
    models.good(suite / "a")
    models.endless(suite / "b")
    process = start(cli, image, "-m", suite, "--jobs", 1)
    wait_for(cli.journalled)
    docker("kill", *docker("ps", "-qf", "name=modeltests-"))
    done = cli.finish(process)
    assert (done.code, artifacts(cli)["run"]["complete"]) == (3, False) and "--resume" in done.err


@pytest.mark.skipif(os.getuid() != 0, reason="only root can act as another user")
def test_files_belong_to_the_caller_after_a_failure_too(image):
    """The interpreter may lie where another user cannot read, so that user keeps the right to read."""
    with tempfile.TemporaryDirectory() as folder:
        cli = Command(Path(folder))
        models.off_by(cli.home / "suite", 1)
        shutil.chown(cli.home, 4321, 4321)
        shutil.chown(cli.scratch, 4321, 4321)
        socket_group = Path(os.environ.get("DOCKER_HOST", "/var/run/docker.sock").removeprefix("unix://")).stat().st_gid
        caller = ["setpriv", "--reuid=4321", "--regid=4321", f"--groups={socket_group}"]
        caller += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
        program = [*caller, sys.executable, "-m", "modeltests", "docker"]
        assert run(cli, image, "-m", "suite", program=program, umask=0o077).code == 1
        made = [path for top in ("result", "Artifact", "cache") for path in (cli.home / top).rglob("*")]
        assert {path.stat().st_uid for path in made} == {4321} and not list(cli.scratch.iterdir())


def test_an_image_whose_runtime_was_changed_afterwards_is_refused(cli, image, suite, name):
    change = "RUN cd /modeltests/venv/lib/*/site-packages/onnxruntime/capi && echo >>$(ls *pybind11_state*.so)"
    docker("build", "--network=none", "-t", name, "-", input=f"FROM {image}\n{change}", check=True)
    done = run(cli, name, "-m", models.good(suite))
    assert done.code == 3 and "is not the build that this image was made with" in done.err, done.text


TOOLKIT_THAT_TAKES_AN_EMPTY_IMAGE = """
from modeltests.containers import engine
engine.require_gpu_runtime = lambda client: None
import modeltests.__main__
"""


@pytest.mark.no_gpu
@pytest.mark.usefixtures("image", "build_tools")
def test_a_gpu_image_never_passes_on_a_host_with_no_gpu(cli, suite, wheel, tmp_path, name):
    repository = Repository(tmp_path / "repository", wheel)
    repository.commit("1.30.0+gpu")
    done = run(cli, name, "-m", models.good(suite), "--repo", repository.path, *BASE)
    assert done.code == 3 and "NVIDIA Container Toolkit" in done.err and "Step 1" not in done.err
    assert "has no branch" in done.err
    program = [sys.executable, "-c", TOOLKIT_THAT_TAKES_AN_EMPTY_IMAGE, "docker"]
    flags = [
        "-m",
        suite,
        "--repo",
        repository.path,
        "--branch",
        "main",
        *BASE,
        "--skip-check=disk",
        "--skip-check=memory",
    ]
    done = run(cli, name, *flags, program=program)
    assert done.code == 3 and f"{BASE[1]} does not start with a GPU" in done.err and "Step 1" not in done.err, done.text

    for part in ("lib/libnvinfer.so.10", "include/NvInfer.h"):
        (tmp_path / "TensorRT" / part).parent.mkdir(parents=True)
        (tmp_path / "TensorRT" / part).write_text("from-the-archive")
    shutil.make_archive(tmp_path / "TensorRT-10.9.0.34.Linux.x86_64-gnu.cuda-12.8", "gztar", tmp_path, "TensorRT")
    parser = Repository(tmp_path / "parser")
    flags = ["-r", repository.path, "-i", name, "--use_tensorrt_oss_parser", "-o", parser.commit("parser")]
    flags += ["--install_bin", "-t", "10.9.0.34", "--tar_cuda_version", "12.8", "--trt_bins_dir", tmp_path]
    local = {
        "GIT_CONFIG_COUNT": 1,
        "GIT_CONFIG_KEY_0": f"url.{parser.path}.insteadOf",
        "GIT_CONFIG_VALUE_0": PARSER_REPOSITORY,
    }
    done = cli(*flags, *BASE, program=[sys.executable, ROOT / "scripts/build_image.py"], env=local)
    assert done.code == 0, done.text
    (given,) = (line for line in done.err.splitlines() if line.startswith("build.sh got"))
    assert "--use_tensorrt" in given and "CMAKE_CUDA_ARCHITECTURES=75;80;86;90" in given
    assert "--use_tensorrt_oss_parser" in given and "SOURCE_DIR_ONNX_TENSORRT=/onnxruntime/onnx-tensorrt" in given
    assert docker("run", "--rm", "--network=none", name, "sh", "-c", "cat /usr/lib/*/libnvinfer*") == [
        "from-the-archive"
    ]
    assert run(cli, name, "-m", suite, "-e", "cpu").code == 0
    done = run(cli, name, "-m", suite)
    assert (done.code, artifacts(cli)["results"]) == (3, [])
    assert subprocess.run(["docker", "run", "--rm", "--network=none", name], capture_output=True).returncode == 3


@pytest.mark.parametrize(("script", "code"), [("exit 1", 3), ("sleep 600", 130)])
@pytest.mark.usefixtures("build_tools")
def test_a_build_that_fails_or_is_interrupted_cleans_up(cli, image, suite, tmp_path, name, script, code):
    repository = Repository(tmp_path / "repository")
    repository.commit("1.30.0", build=f"ccache cc -c kernel.c; {script}")
    flags = ["--repo", repository.path, "--branch", "main", "--dockerfile", "Dockerfile.cpu", *BASE]
    process = start(cli, name, "-m", models.good(suite), *flags)
    if code == 130:
        wait_for(lambda: process.poll() is not None or any("600" in docker("top", c) for c in docker("ps", "-q")), 300)
        process.send_signal(signal.SIGINT)
    done = cli.finish(process)
    assert (done.code, artifacts(cli)["run"]["complete"]) == (code, False) and "RUN bash build.sh" in done.err
    assert not docker("images", "-q", name) and ("BUILD_JOBS=N" in done.err) == (code == 3)
    with tarfile.open(next(cli.home.glob("cache/**/ccache.tar"))) as kept:
        assert any(re.fullmatch(r"ccache/./.+R", entry) for entry in kept.getnames())


def test_a_failed_build_keeps_the_earlier_results_and_publishes_none_of_them(cli, image, wheel, suite):
    quick = ["-m", models.good(suite), "--mode", "validate"]
    good = run(cli, image, *quick).data
    folders = [cli.folder, cli.home / "Artifact/result/group"]
    text = (ROOT / "dockerfiles/Dockerfile.cpu").read_text()
    (broken := cli.home / "Dockerfile.broken").write_text(re.sub(r"(?m)^FROM .*", r"\g<0>\nRUN exit 1", text))
    failed_build = ["modeltests-test-broken", *quick, "--dockerfile", broken, "--wheel", wheel, *BASE]
    for words, code in ((failed_build, 3), ([image, "-m", suite / "typo"], 2)):
        done = run(cli, *words)
        assert (done.code, done.data["results"], artifacts(cli)["results"]) == (code, [], []), done.text
        assert all(not passes_in(folder) and read_results(folder / ".earlier") == good for folder in folders)
        assert not (folders[1] / "journal.jsonl").exists()
    done = run(cli, image, *quick, "--resume")
    assert (done.code, done.data["run"]["reused"], artifacts(cli)) == (0, 1, done.data)
    assert (folders[1] / "journal.jsonl").exists() and not any((folder / ".earlier").exists() for folder in folders)


@pytest.fixture
def cuda_base(tmp_path):
    """A base image that says that it has CUDA 12, and whose only apt source is a look-alike of NVIDIA's."""
    write_index(tmp_path / "base/nvidia")
    lines = [f"FROM {BASE[1]}", "ENV CUDA_VERSION=12.8.1", "COPY nvidia /nvidia"]
    lines.append("RUN echo 'deb [trusted=yes] file:/nvidia ./' >/etc/apt/sources.list")
    (tmp_path / "base/Dockerfile").write_text("\n".join(lines))
    docker("build", "--network=none", "-t", "modeltests-test-cuda", tmp_path / "base", check=True)
    yield ["--base-image", "modeltests-test-cuda"]
    docker("rmi", "modeltests-test-cuda")


POOR_MACHINE = """
import shutil, docker, types
from modeltests.backends import host
host.gpus, host.driver_version = lambda: [host.Gpu("A100", 80)], lambda: "470.256.02"
info, shutil.disk_usage = docker.APIClient.info, lambda _: types.SimpleNamespace(free=2 * 10**9)
docker.APIClient.info = lambda client: info(client) | {"MemTotal": 4 * 10**9}
import modeltests.__main__
"""


@pytest.mark.no_gpu
def test_every_problem_is_reported_at_once_and_nothing_is_built(cli, mirror, suite, cuda_base, tmp_path, name):
    Repository(tmp_path / "repository").commit("1.32.0")
    for model in "ab":
        mirror.add(model, models.good(suite / model))
    flags, program = (
        ["--repo", tmp_path / "repository", "--branch", "main", *cuda_base],
        [sys.executable, "-c", POOR_MACHINE],
    )

    def problems(done):
        assert done.code == 3 and "Step 1" not in done.err and not docker("images", "-q", name), done.text
        return re.findall(r"^- \[(\S+)\]", done.err, re.MULTILINE)

    mirror.faults = [(403, {})] * 2
    wrong = ["--cuda-arch", "70;90", "--tensorrt", "10.99"]
    done = run(cli, name, *flags, *wrong, group="onnx-zoo-models", program=[*program, "docker"], env=mirror.env)
    assert problems(done) == list(checks.NAMES) and artifacts(cli, "onnx-zoo-models")["results"] == []
    assert all(words in done.err for words in ("HTTP 403", "CUDA 12 needs", "10.99.*+cuda12.?", "offers: 10.15"))
    builder = [*program, "build-image", "-i", name, *flags, "--push", "registry.invalid/ort"]
    assert problems(cli(program=builder)) == ["memory", "disk"]
    mirror.faults = [(403, {})] * 2
    tester = ["--models", "onnx-zoo-models", "--models", "many-models", "--skip-check", "disk"]
    assert problems(cli(*tester, program=builder, env=mirror.env)) == ["gpu-runtime", "downloads", "driver", "memory"]


def test_a_proxy_that_sends_its_own_page_for_every_model_stops_the_job(cli, image, mirror, suite):
    for model in "ab":
        mirror.add(model, models.good(suite / model)).write_text("<h1>Blocked</h1>")
    done = run(cli, image, group="onnx-zoo-models", env=mirror.env)
    assert (done.code, done.data["results"]) == (3, []) and "no model can be downloaded" in done.err


@pytest.mark.parametrize("config", [{"credsStore": "absent"}, {"credHelpers": {"registry.invalid": "absent"}}])
def test_a_missing_credential_helper_is_named(cli, wheel, name, config):
    (cli.home / "config.json").write_text(json.dumps(config))
    flags = ["-p", "Dockerfile.cpu", "--wheel", wheel, "-i", name, *BASE]
    done = cli(*flags, program=BUILD_IMAGE, env={"DOCKER_CONFIG": cli.home})
    assert done.code == 3 and done.err.count("docker-credential-absent") == 1 and str(cli.home) in done.err


@pytest.mark.usefixtures("build_tools")
def test_bisect_finds_a_planted_commit_through_images_past_one_that_does_not_build(cli, image, suite, wheel, tmp_path):
    repository = Repository(tmp_path / "repository", wheel)
    good = repository.commit("1.30.0+good")
    unbuildable = repository.commit("1.30.0+broken", build="exit 1")
    (repository.path / "planted.py").write_text(OFF_BY_ONE)
    planted = repository.commit("1.30.0+planted")
    before = docker("images", "-q")
    flags = ["--good", good[:9], "--bad", "main", "--repo", repository.path, *BASE, "--json"]
    done = cli("bisect", models.write_case(suite), "-e", "cpu", *flags)
    found = json.loads(done.out)
    assert (done.code, found["first_bad"], found["undecided"]) == (0, planted, [unbuildable]), done.text
    assert found["tried"][planted]["symptom"] == "mismatch" and docker("images", "-q") == before


def test_a_release_stands_in_for_the_source_build(cli, image, suite, name):
    done = run(cli, name, "-m", models.good(suite), "--release", "1.26.0", "--dockerfile", "Dockerfile.cpu", *BASE)
    assert done.code == 0, done.text
    assert [environment["onnxruntime"] for environment in done.data["environments"].values()] == ["1.26.0"]
    other = run(cli, name, "-m", suite, "--release", "1.23.2")
    assert other.code == 2 and "--rebuild" in other.err and other.statuses == {}
    assert [each["status"] for each in read_results(other.folder / ".earlier")["results"]] == ["pass"]


@pytest.mark.parametrize(
    ("image_name", "group", "words"),
    [
        ("unknown", "builtin", "ort-<branch>"),
        (BASE[1], "builtin", "was not built by"),
        ("ort-main", "../up", "not a path"),
        ("ort-main", "mine", "with -m"),
    ],
)
def test_bad_usage_exits_2(cli, image_name, group, words):
    done = run(cli, image_name, group=group)
    assert done.code == 2 and words in done.err and not (cli.home / "result").exists()


def test_no_engine_exits_3(cli, tmp_path):
    done = run(cli, "ort-main", group="builtin", env={"DOCKER_HOST": f"unix://{tmp_path}/absent.sock"})
    assert done.code == 3 and "no Docker engine answers" in done.err
