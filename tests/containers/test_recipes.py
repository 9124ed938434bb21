"""What an image build decides before it reaches the engine."""

import hashlib
import re
import subprocess
import zipfile

import pytest

from modeltests.backends import host
from modeltests.backends.provider import Gpu
from modeltests.backends.registry import parse_targets
from modeltests.cli.main import dispatch
from modeltests.common.errors import MachineError, UserError
from modeltests.containers import context, cuda_stack
from modeltests.containers.recipe import Recipe, image_name, require_image_name
from modeltests.containers.source import check_out, commits_between
from modeltests.docker.image_choice import ImageRequest, choose_image
from tests.support.fake_ort_repository import Repository


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "repository")


def lay_out(tmp_path, **recipe):
    (tmp_path / "context").mkdir()
    return context.lay_out(Recipe(**recipe), tmp_path / "context")


def test_a_branch_a_tag_and_a_commit_resolve(repository, tmp_path):
    first = repository.commit("1.0")
    repository.git("tag", "-am", "tag", "v1")
    repository.git("tag", "fix/a=b")
    repository.git("checkout", "-qb", "fix/a=b")
    second = repository.commit("2.0")
    revisions = {"main": first, "v1": first, "fix/a=b": second, first: first, first[:8]: first}
    for number, (revision, commit) in enumerate(revisions.items()):
        folder = tmp_path / str(number)
        assert check_out(str(repository.path), revision, folder).sha == commit
        assert (folder / "VERSION_NUMBER").read_text() == ("1.0" if commit == first else "2.0")


def test_the_commits_to_bisect_lead_from_the_good_one_to_the_bad_one(repository, tmp_path):
    commits = [repository.commit(version) for version in ("1.0", "1.1", "1.2")]

    def between(good, bad):
        (folder := tmp_path / f"{good}-{bad}").mkdir()
        return commits_between(str(repository.path), good, bad, folder)

    assert between(commits[0], "main") == commits and between("main", commits[0][:8]) == commits[::-1]
    with pytest.raises(UserError, match="no branch, tag or commit 'mian'"):
        between(commits[0], "mian")


@pytest.mark.parametrize("revision", ["mian", "--upload-pack=x", "deadbeef"])
def test_an_unknown_revision_is_bad_usage(repository, tmp_path, revision):
    repository.commit("1.0")
    with pytest.raises(UserError, match="no branch, tag or commit") as error:
        check_out(str(repository.path), revision, tmp_path / "checkout")
    assert error.value.exit_code == 2


@pytest.mark.parametrize(
    ("version", "cuda"), [("1.32.0", "13.0"), ("1.27.0", "13.0"), ("1.26.0", "12"), ("1.19", "12")]
)
def test_cuda_and_tensorrt_follow_the_checkouts_version(repository, tmp_path, version, cuda):
    commit = repository.commit(version)
    arguments = lay_out(tmp_path, repository=str(repository.path)).arguments
    assert arguments["CUDA_IMAGE_VERSION"].startswith(cuda) and f"+cuda{cuda}" in arguments["TENSORRT_PACKAGE_VERSION"]
    assert arguments["ONNXRUNTIME_COMMIT_ID"] == commit


def test_a_wheel_gets_the_cuda_that_it_names(tmp_path):
    wheel = tmp_path / "onnxruntime_gpu-1.30.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("onnxruntime/capi/build_and_package_info.py", "cuda_version = '12.8'")
    assert lay_out(tmp_path, wheel=wheel).arguments["CUDA_IMAGE_VERSION"].startswith("12")


def test_a_version_too_old_for_the_default_images_says_so(tmp_path):
    with pytest.raises(UserError, match="--base-image"):
        lay_out(tmp_path, release="1.17.1")


def test_no_label_holds_a_password_and_no_requirement_is_a_runtime(tmp_path):
    secret = "https://me:hunter2@example.com/x"
    laid_out = lay_out(
        tmp_path,
        release="1.30.0",
        repository=secret,
        build_args={"PIP_INDEX_URL": secret, "TOKEN": "hunter2", "HTTPS_PROXY": "me:hunter2@proxy:1"},
    )
    assert "hunter2" not in str(laid_out.labels)
    assert Recipe(repository="ssh://git@host/r.git").public().repository == "ssh://git@host/r.git"
    needs = (laid_out.folder / "requirements.txt").read_text()
    assert "numpy" in needs and "onnxruntime" not in needs


def test_architectures_come_from_the_host():
    assert cuda_stack.architectures_for([Gpu("H100", 90), Gpu("T4", 75), Gpu("T4", 75)]) == "75;90"
    assert cuda_stack.architectures_for([]) == "75;80;86;90"


@pytest.mark.parametrize("flags", [["--push", "registry.invalid/ort"], ["--cuda-arch", "all"]])
def test_a_pushed_image_covers_every_pool_whatever_the_builders_gpu(repository, tmp_path, monkeypatch, flags):
    repository.commit("1.32.0")
    monkeypatch.setattr(host, "gpus", lambda: [Gpu("A10", 86)])
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")
    line = ["--repo", str(repository.path), "--cuda", "12", "--write-context", str(tmp_path / "context"), *flags]
    assert dispatch(["build-image", "--no-config", *line]) == 0
    options = (tmp_path / "context/docker-options").read_text()
    built_for = re.search("CMAKE_CUDA_ARCHITECTURES=([0-9;]+)", options)[1]
    assert all(cuda_stack.runs_on(built_for, [Gpu("pool", own)]) for own in (75, 80, 86, 89, 90, 100, 120))
    assert "CUDA_IMAGE_VERSION=12.8" in options and cuda_stack.all_architectures("12.4.1", (1, 32)) == "75;80;86;90"


@pytest.mark.parametrize(
    "how",
    [
        {"cuda": "12"},
        {"base_image": "nvcr.io/nvidia/cuda:12.6.3-cudnn-devel-ubuntu24.04"},
        {"build_args": {"BASE_IMAGE": "nvidia/cuda:12.6.3-cudnn-runtime-ubuntu24.04"}},
        {"build_args": {"CUDA_IMAGE_VERSION": "12.6.3"}},
    ],
)
def test_tensorrt_and_the_architectures_follow_the_images_cuda(repository, tmp_path, how):
    repository.commit("1.32.0")
    laid_out = lay_out(tmp_path, repository=str(repository.path), cuda_arch="70", **how)
    assert "+cuda12" in laid_out.arguments["TENSORRT_PACKAGE_VERSION"] and laid_out.cuda_major == "12"


@pytest.mark.parametrize(
    ("how", "words"),
    [
        ({"cuda": "12", "release": "1.32.0"}, "that release was built for CUDA 13"),
        ({"cuda": "13", "base_image": "nvidia/cuda:12.6.3-devel-ubuntu24.04"}, "the base image has CUDA 12"),
        ({"cuda_arch": "70;90"}, "cannot compile for sm70. Pass --cuda 12"),
        ({"cuda": "12", "cuda_arch": "103"}, "CUDA 12.8.1 cannot compile for sm103. Pass --cuda 13"),
    ],
)
def test_a_cuda_that_cannot_work_is_bad_usage(repository, tmp_path, how, words):
    repository.commit("1.32.0")
    with pytest.raises(UserError, match=words) as error:
        lay_out(tmp_path, repository=str(repository.path), **how)
    assert error.value.exit_code == 2


@pytest.mark.parametrize("how", [{"cuda": "13"}, {"base_image": "nvidia/cuda:13.0.2-cudnn-devel-ubuntu24.04"}])
def test_cuda_13_is_refused_for_a_source_that_it_cannot_compile(repository, tmp_path, how):
    repository.commit("1.23.2")
    with pytest.raises(UserError, match=r"CUDA 13 from 1\.24 on, and this is 1\.23"):
        lay_out(tmp_path, repository=str(repository.path), **how)


def test_an_old_checkout_gets_the_eigen_that_it_pins_under_a_hash_that_holds(repository, tmp_path, monkeypatch):
    mirror = Repository(tmp_path / "eigen")
    pinned, _ = mirror.commit("pinned"), mirror.commit("later")
    monkeypatch.setattr("modeltests.containers.source.EIGEN_MIRROR", str(mirror.path))
    other = "fp16;https://github.com/Maratyszcza/FP16/archive/0a92994.zip;b985f69"
    stale = f"eigen;https://gitlab.com/libeigen/eigen/-/archive/{pinned}/eigen-{pinned}.zip;{'5' * 40}"
    (repository.path / "cmake").mkdir()
    (repository.path / "cmake/deps.txt").write_text(f"{stale}\n{other}\n")
    repository.commit("1.21.0")
    source = lay_out(tmp_path, repository=str(repository.path)).folder / "source"
    line, untouched = (source / "cmake/deps.txt").read_text().splitlines()
    name, path, sha1 = line.split(";")
    archive = source / path.removeprefix("/onnxruntime/")
    assert (name, sha1, untouched) == ("eigen", hashlib.sha1(archive.read_bytes()).hexdigest(), other)
    assert zipfile.Path(archive, "eigen/VERSION_NUMBER").read_text() == "pinned"


def test_credentials_that_an_images_history_would_show_are_never_pushed(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")
    line = ["build-image", "--no-config", "--release", "1.32.0", "--push", "registry.invalid/ort", "--build-arg"]
    with pytest.raises(UserError, match="PIP_INDEX_URL holds credentials") as error:
        dispatch([*line, "PIP_INDEX_URL=https://me:hunter2@example.com/simple"])
    assert "hunter2" not in str(error.value)
    harmless = {"PIP_INDEX_URL": "https://example.com/simple", "https_proxy": "http://me:hunter2@proxy:1"}
    assert Recipe(build_args=harmless).credentials_in_history == []


def test_a_gpu_target_of_a_cpu_build_is_refused_before_the_compile():
    request = ImageRequest("ort-main", given={"dockerfile": "Dockerfile.cpu"})
    with pytest.raises(UserError, match="compiles no GPU provider"):
        choose_image(None, request, parse_targets(["cuda"]))
    assert not choose_image(None, request, parse_targets(["cpu"])).needs_gpu


def test_a_recipe_without_cuda_is_stored_as_it_was_released():
    assert len(Recipe().stored()) == 12 and Recipe(cuda="12").stored()["cuda"] == "12"


def test_the_gpu_image_keeps_the_cuda_provider_that_tensorrt_needs_and_names_its_cuda(tmp_path):
    (step,) = re.findall(r"^RUN (.*bash build.sh.*)", Recipe().dockerfile_text().replace("\\\n", ""), re.MULTILINE)
    (tmp_path / "build.sh").write_text('echo "$@"; exit 1')
    command = ["env", "CUDA_VERSION=13.0.2", "sh", "-c", step]
    given = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert " --cuda_version 13.0 " in given
    assert "onnxruntime_BUILD_CUDA_EP_AS_PLUGIN=OFF" in given.partition("--cmake_extra_defines")[2].split()


@pytest.mark.parametrize(("built_for", "capability"), [("75;86;90", 80), ("75;86;90", 100), ("90-virtual", 86)])
def test_an_image_for_another_architecture_is_refused(built_for, capability):
    cuda_stack.require_architecture("image", built_for, [Gpu("fits", 90)])
    with pytest.raises(MachineError, match=f"--cuda-arch {capability}"):
        cuda_stack.require_architecture("image", built_for, [Gpu("other", capability)])


@pytest.mark.parametrize(
    ("built_for", "fitting"),
    [
        ("80", [80, 86]),
        ("100;120", [100, 120]),
        ("100-real", [100]),
        ("100f", [100, 103]),
        ("120a-virtual", [120]),
        ("103-virtual", [103, 120, 121]),
    ],
)
def test_code_for_one_architecture_runs_on_no_other(built_for, fitting):
    assert [own for own in (80, 86, 90, 100, 103, 120, 121) if cuda_stack.runs_on(built_for, [Gpu("", own)])] == fitting


def test_every_branch_has_a_valid_name_of_its_own():
    names = [image_name(branch) for branch in ("main", "fix/a", "fix-a", "Fix-a", "a=b", "é", "x" * 200, "x" * 201)]
    for name in names:
        require_image_name(name)
    assert names[0] == "ort-main" and len(set(names)) == len(names) and max(map(len, names)) <= 128
