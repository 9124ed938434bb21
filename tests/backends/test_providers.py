"""Which runtime and which provider really ran."""

import subprocess
import sys

import pytest

from tests.support import models
from tests.support.fake_gpu import FakeGpu
from tests.support.faults import plant

PRETEND_CUDA = """
    class Session(Base):
        def __init__(self, path, settings, providers, **options):
            super().__init__(path, settings, providers=["CPUExecutionProvider"])
        def get_providers(self):
            lost = not self.is_probe and self.calls >= {lost_after}
            return ["CPUExecutionProvider"] if lost else ["CUDAExecutionProvider", "CPUExecutionProvider"]
        def run(self, *arguments):
            self.calls += 1
            return super().run(*arguments)
        def get_provider_graph_assignment_info(self):
            from types import SimpleNamespace as Part
            parts = super().get_provider_graph_assignment_info()
            claimed = [Part(ep_name="CUDAExecutionProvider", get_nodes=part.get_nodes) for part in parts]
            return claimed if self.is_probe else parts
    onnxruntime.get_available_providers = lambda: ["CUDAExecutionProvider", "CPUExecutionProvider"]
"""


@pytest.mark.no_gpu
@pytest.mark.parametrize("targets", ["cuda", "cpu,cuda", "tensorrt"])
def test_a_gpu_target_with_no_gpu_exits_3_and_replaces_an_earlier_pass(cli, suite, targets):
    assert cli.validate(models.good(suite)).code == 0
    done = cli.validate(suite, targets=targets)
    assert done.code == 3 and "libcuda.so.1" in done.err
    assert (done.data["run"]["complete"], done.statuses) == (False, {})
    assert "libcuda.so.1" in (cli.folder / "junit.xml").read_text()


def test_a_provider_that_the_build_lacks_exits_3(cli, suite):
    done = cli.validate(models.good(suite), targets="NoSuchExecutionProvider")
    assert done.code == 3 and "has no NoSuchExecutionProvider" in done.err


@pytest.mark.no_gpu
@pytest.mark.parametrize(("lost_after", "words"), [(0, "dropped CUDA"), (1, "dropped CUDA"), (99, "ran 0 of 1 nodes")])
def test_a_quiet_fall_back_to_the_cpu_is_no_pass(cli, suite, tmp_path, lost_after, words):
    env = FakeGpu(tmp_path / "gpu").env | plant(tmp_path / "fault", PRETEND_CUDA.format(lost_after=lost_after))
    done = cli("run", models.good(suite), "-e", "cuda", env=env)
    assert (done.code, done.statuses, done.result("suite")["timing"]) == (1, {"suite": "fallback"}, None)
    assert words in done.result("suite")["message"]


@pytest.mark.network
def test_the_oldest_runtime_runs_builtin_and_reports_itself(cli, oldest_python):
    done = cli(
        "run", "builtin", "-e", "cpu", "-t", 3, "--python", oldest_python, env={"PYTHONPATH": ":".join(sys.path)}
    )
    assert done.code == 0, done.text
    assert [environment["onnxruntime"] for environment in done.data["environments"].values()] == ["1.17.3"]
    ran = [result for result in done.data["results"] if result["case"] != "text-decoder"]  # which 1.17 cannot run
    assert len(ran) == 4 and all(result["placement"]["CPUExecutionProvider"] > 3 for result in ran)


@pytest.mark.network
def test_a_real_provider_that_takes_no_node_is_a_fallback(cli, suite, oldest_python):
    models.good(suite / "add")
    models.write_case(suite / "folds", "g () => (float[1] y) <float[1] c = {2}> { y = Neg(c) }")
    done = cli.validate(suite, "--python", oldest_python, targets="AzureExecutionProvider")
    assert (done.code, done.statuses) == (1, {"add": "fallback", "folds": "pass"})


def test_an_interpreter_with_no_runtime_does_not_borrow_ours(cli, suite, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    done = cli.validate(models.good(suite), "--python", tmp_path / "bare/bin/python")
    assert done.code == 3 and "No module named" in done.err


def test_a_checkout_of_onnxruntime_in_the_current_folder_is_not_loaded(cli, suite):
    (cli.home / "onnxruntime").mkdir()
    (cli.home / "onnxruntime/__init__.py").write_text("raise SystemExit('the source tree')")
    assert cli.validate(models.good(suite)).code == 0


@pytest.mark.no_gpu
def test_doctor_says_what_works_and_why_the_rest_does_not(cli):
    done = cli("doctor")
    assert done.code == 0 and "cpu works" in done.out and "a run uses: cpu\n" in done.out
    assert "cuda does not work here: no NVIDIA driver" in done.out
    assert cli("doctor", "-e", "cuda").code == 3


@pytest.mark.no_gpu
def test_a_measurement_that_cannot_be_made_is_not_left_out_in_silence(cli, suite):
    assert cli("run", models.good(suite), "--measure-timing-cache").code == 3
    assert cli("run", suite, "-e", "cpu", "--measure-timing-cache").code == 2
