"""The package, installed far from its checkout: with no ONNX Runtime, and beside another build."""

import json
import shutil
import subprocess
import sys
import sysconfig

import pytest

from tests.support import models
from tests.support.command import ROOT, Command

pytestmark = [pytest.mark.network, pytest.mark.no_gpu, pytest.mark.xdist_group("install")]

NO_INDEX = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "", "PIP_CONFIG_FILE": "/dev/null"}
# This environment's pytest, behind the installed package, so that its entry point is what loads the plugin.
PYTEST = f"import sys; sys.path.append({sysconfig.get_path('purelib')!r}); import pytest; sys.exit(pytest.main())"


def checkout(folder):
    """The working tree as a new repository, so that changes not yet committed are tested too."""
    copy = folder / "checkout"
    shutil.copytree(ROOT, copy, symlinks=True, ignore=shutil.ignore_patterns(".*", "result", "Artifact", "*.egg-info"))
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "test"]):
        subprocess.run([*git, *command], check=True)
    return copy


def install(cli, venv, *packages):
    """One after another, into a new environment that has not even pip."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "-q", "--no-compile"]
    for package in packages:
        subprocess.run([*pip, package], check=True, env=cli.env)


def runtimes(folder):
    return [path.name.split("-")[0] for path in folder.glob("**/site-packages/onnxruntime*.dist-info")]


def away_from_the_checkout(cli):
    cli.env.pop("PYTHONPATH", None)
    return cli


@pytest.fixture
def cli(cli):
    return away_from_the_checkout(cli)


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """An environment with the built wheel, and so with no runtime."""
    folder = tmp_path_factory.mktemp("bare")
    subprocess.run([sys.executable, "-m", "build", "-o", folder / "dist", checkout(folder)], check=True)
    install(away_from_the_checkout(Command(folder / "home")), folder / "venv", *folder.glob("dist/*.whl"))
    shutil.rmtree(folder / "checkout")
    yield folder / "venv"
    shutil.rmtree(folder)


def test_with_no_runtime_the_cpu_wheel_is_set_up_once_and_always_named(cli, bare, suite):
    program = [bare / "bin/modeltests"]
    done = cli("run", "-k", "cnn*", "-t", 3, "-o", "first", program=program)
    assert done.code == 0 and "being set up in the cache" in done.err and "Collecting" not in done.text, done.text
    assert (runtimes(bare), runtimes(cli.home / "cache")) == ([], ["onnxruntime"])

    cli.env |= NO_INDEX
    done = cli.validate("builtin", "--offline", "--baseline", "first", program=program)
    assert (done.code, set(done.statuses.values())) == (0, {"pass"}), done.text
    (environment,) = done.data["environments"].values()
    assert f"testing onnxruntime {environment['onnxruntime']} from" in done.err and "being set up" not in done.err
    assert len(list(bare.glob(f"lib/*/site-packages/onnx-{environment['onnx']}.dist-info"))) == 1

    failed = cli.validate(models.off_by(suite, 0.1), program=program).result("suite")
    again = cli(failed["reproduce"], program=["bash", "-c"])
    assert again.code == 1 and failed["message"] in again.out, again.text
    done = cli("doctor", "-e", "cpu", "--selftest", program=program)
    assert done.code == 0 and "catches a planted wrong answer" in done.out, done.text

    done = cli("--modeltests", suite, "--collect-only", "-q", program=[bare / "bin/python", "-c", PYTEST])
    assert done.code == 0 and "modeltests::suite[cpu]" in done.out, done.text

    selection = ["onnx-zoo-models", "-k", "yolov3-12", "-e", "cuda", "--assume-gpu", "NVIDIA A10,sm86", "--json"]
    (row,) = json.loads(cli("list", *selection, program=program).out)
    assert (row["atol"], row["rtol"]) == (0.01, 0.05)
    installed = {path.name for path in bare.glob("lib/*/site-packages/modeltests/containers/Dockerfile.*")}
    assert installed == {path.name for path in ROOT.glob("modeltests/containers/Dockerfile.*")} != set()


@pytest.mark.parametrize(("flags", "cause"), [(["--offline"], "--offline forbids"), ([], "cannot be installed")])
def test_a_runtime_that_cannot_be_had_exits_3_with_the_command_to_run(cli, bare, suite, flags, cause):
    (cli.home / "onnxruntime").mkdir()  # such as a clone of its repository
    done = cli.validate(models.good(suite), *flags, program=[bare / "bin/python", "-m", "modeltests"], env=NO_INDEX)
    assert done.code == 3 and cause in done.err, done.text
    assert f"{bare}/bin/python -m pip install 'onnxruntime>=1.17'" in done.err


def test_a_machine_with_a_gpu_is_given_the_gpu_wheel_and_its_libraries(cli, bare, suite):
    (cli.home / "card").mkdir()
    (cli.home / "card/vendor").write_text("0x10de")
    (cli.home / "card/class").write_text("0x030200")
    cli.env.pop("CUDA_VISIBLE_DEVICES", None)
    code = "from modeltests.backends import host; host.PCI_DEVICES = host.Path.cwd(); import modeltests.__main__"
    done = cli.validate(models.good(suite), "--offline", program=[bare / "bin/python", "-c", code])
    assert done.code == 3 and "pip install 'onnxruntime-gpu[cuda,cudnn]>=1.17'" in done.err, done.text


@pytest.mark.parametrize("fault", ["in an image", "does not load", "lost its files"])
def test_no_other_build_stands_in_for_one_that_should_be_there(cli, bare, suite, fault):
    (site,), env = bare.glob("lib/*/site-packages"), {}
    planted = site / ("onnxruntime" if fault == "does not load" else "onnxruntime_qnn-1.0.dist-info")
    planted.mkdir()
    if fault == "in an image":
        (record := cli.home / "image.json").write_text("{}")
        env = {"MODELTESTS_IMAGE_RECORD": record}
    elif fault == "does not load":
        (planted / "__init__.py").write_text("raise ImportError('libQnn.so is missing')")
    else:
        (planted / "RECORD").write_text("onnxruntime/__init__.py,,\n")
    try:
        done = cli.validate(models.good(suite), program=[bare / "bin/modeltests"], env=env)
    finally:
        shutil.rmtree(planted)
    assert done.code == 3 and "cannot run tests" in done.err and not runtimes(cli.home / "cache"), done.text


@pytest.mark.slow
def test_another_build_is_left_in_place_and_tested(cli, tmp_path):
    install(cli, venv := tmp_path / "venv", "onnxruntime-openvino", f"git+file://{checkout(tmp_path)}")
    shutil.rmtree(tmp_path / "checkout")
    done = cli("run", "-t", 3, program=[venv / "bin/modeltests"])
    assert (done.code, set(done.statuses.values())) == (0, {"pass"}), done.text
    assert runtimes(tmp_path) == ["onnxruntime_openvino"] and done.data["run"]["python"] == str(venv / "bin/python")
    shutil.rmtree(venv)


def test_list_and_an_offline_doctor_install_no_runtime(cli, bare):
    listed = cli("list", "-e", "cpu", program=[bare / "bin/modeltests"], env=NO_INDEX)
    assert listed.code == 0 and "are left out" in listed.err and "being set up" not in listed.err, listed.text
    done = cli("doctor", "--offline", program=[bare / "bin/modeltests"], env=NO_INDEX)
    assert done.code == 3 and "--offline forbids" in done.err, done.text
