"""Plugin providers, with the real WebGPU plugin on a software driver."""

import json
import os
import shlex
import shutil
import sys
import zipfile

import numpy as np
import pytest

from tests.support import models, webgpu
from tests.support.command import PROGRAM, read_results
from tests.support.decoders import optimum_decoder
from tests.support.faults import plant
from tests.support.models import X, write_case
from tests.support.webgpu import MODULE, PACKAGE, PROVIDER

pytestmark = [pytest.mark.network, pytest.mark.no_gpu]

CHAIN = "g (float[1,4] x) => (float[1,4] y) { a = Neg(x) \n b = Tanh(a) \n y = Add(b, x) }"
ON_THE_CPU = "g (float[3,3] x) => (float y) { y = Det(x) }"
WRONG_TANH = """
    import onnx

    class Session(Base):
        def __init__(self, path, settings, **options):
            if settings.has_providers() and {when}:
                model = onnx.load(path)
                for node in model.graph.node:
                    node.op_type = "Sigmoid" if node.op_type == "Tanh" else node.op_type
                onnx.save(model, path := os.path.abspath(f"faulty-{{os.getpid()}}.onnx"))
            super().__init__(path, settings, **options)
"""


@pytest.fixture(scope="session")
def downloads(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture
def wheel(cli, downloads):
    cli.env |= webgpu.software_driver()
    return webgpu.wheel(downloads)


@pytest.fixture
def site(wheel, tmp_path):
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    return tmp_path / "site"


def chain(folder):
    return write_case(folder, CHAIN, ([X], [np.tanh(-X) + X]))


def environment_of(done, result):
    return done.data["environments"][result["environment"]]


def test_a_real_model_is_validated_and_timed_on_the_plugin_and_faults_are_caught(cli, suite, zoo, wheel):
    shutil.copytree(zoo / "mnist-8", suite / "mnist-8")
    models.off_by(suite / "wrong", 0.2)
    write_case(suite / "fallback", ON_THE_CPU)
    done = cli("run", suite, "--plugin", wheel, "-t", 5)
    assert (done.code, done.statuses) == (1, {"mnist-8": "pass", "wrong": "mismatch", "fallback": "fallback"})
    real = done.result("mnist-8", PROVIDER)
    assert list(real["placement"]) == [PROVIDER] and real["timing"]["latency_ms"]["samples"] == 5
    where = environment_of(done, real)
    assert (where["plugin"]["name"], where["plugin"]["version"]) == (MODULE, "0.4.0")
    assert where["gpu"].startswith(("SwiftShader", "llvmpipe")) and where["compute_capability"] is None
    assert f"{MODULE} 0.4.0 ({where['plugin']['build'][:8]}) on {where['gpu']}" in done.out
    assert not list((cli.home / "locks").glob("gpu-*"))  # a software driver is timed with the CPU to itself
    assert "suspect the stored data" in done.result("wrong")["message"]
    assert cli(program=shlex.split(done.result("fallback")["reproduce"])).code == 1
    assert [each["status"] for each in read_results(cli.folder / "rerun")["results"]] == ["fallback"]


@pytest.mark.slow
def test_both_phases_of_a_decoder_are_timed_on_the_plugin(cli, suite, wheel):
    optimum_decoder(suite)
    done = cli("run", suite, "--plugin", wheel, "-t", 1)
    timed = [each["variant"].get("phase") for each in done.data["results"] if each["timing"]]
    assert done.code == 0 and timed == [None, "prefill", "decode"], done.text


def test_a_fault_of_the_plugin_is_blamed_on_it_explained_and_bundled(cli, suite, site, tmp_path):
    library, fault = next(site.glob("*/*.so")), plant(tmp_path / "fault", WRONG_TANH.format(when=True))
    done = cli.validate(chain(suite), "--plugin", library, targets="webgpu", env=fault)
    assert done.code == 1 and [cause["kind"] for cause in done.result("suite")["causes"]] == ["provider"]
    explained = cli("explain", suite, "--plugin", library, "-e", PROVIDER, env=fault)
    assert explained.code == 1 and "Tanh" in explained.out, explained.text

    assert cli("bundle", cli.folder, "-o", "bundle.zip").code == 0
    zipfile.ZipFile(cli.home / "bundle.zip").extractall(cli.home)
    assert f"repro.py /path/to/{library.name}" in (cli.home / "bundle/README.txt").read_text()
    script = [sys.executable, cli.home / "bundle/repro.py"]
    assert "did not load" in (without := cli(program=script)).out and without.code == 3
    assert "y: agrees" in (sound := cli(library, program=script)).out and sound.code == 0


def test_doctor_lists_an_installed_plugin_and_is_brief_about_what_is_missing(cli, site):
    done = cli("doctor", env={"PYTHONPATH": site})
    assert done.code == 0 and f"--plugin {MODULE} is {MODULE} 0.4.0" in done.out
    assert f"  {PROVIDER}, device 0: " in done.out and f"\n{PROVIDER} works" in done.out
    if "SwiftShader" in done.out:
        assert f"{PROVIDER}-fp16 does not work here" in done.out and "use an adapter that has FP16" in done.out
    assert "\nNot available: trt-native, trt-plugin, trt-rtx\n" in done.out and "a run uses: cpu\n" in done.out


@pytest.mark.slow
def test_the_selftest_runs_on_a_plugin(cli, wheel):
    done = cli("doctor", "--selftest", "--plugin", wheel, "-e", "cpu,webgpu")
    assert (done.code, done.out.count("  ok ")) == (0, 4) and "not tested" not in done.err


def test_a_rule_selects_the_device_that_ran_and_options_reach_the_plugin(cli, suite, site):
    write_case(suite / "named", 'g (float[1,4] x) => (float[1,4] y) { ["only"] y = Neg(x) }', ([X], [-X]))
    models.good(suite / "skipped")
    devices = {"case": "skipped", "action": "skip", "gpu": ["SwiftShader", "llvmpipe"]}
    rules = ["--skips", models.write_rules(cli.home / "rules.json", devices)]
    option = ["--option", "webgpu:forceCpuNodeNames=only"]
    done = cli.validate(suite, "--plugin", PACKAGE, *rules, *option, targets="webgpu", env={"PYTHONPATH": site})
    assert done.statuses == {"named": "fallback", "skipped": "skipped"}, done.text


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": ""}, "finds no device on this machine. With no GPU, install"),
        pytest.param({"VK_ICD_FILENAMES": "/none", "VK_DRIVER_FILES": "/none"}, "Vulkan", marks=pytest.mark.slow),
    ],
)
def test_a_plugin_with_no_device_never_lets_another_provider_pass_for_it(cli, suite, wheel, variables, words):
    done = cli("run", models.good(suite), "--plugin", wheel, env=variables)
    assert (done.code, done.statuses) == (3, {}) and words in done.err


def test_two_releases_are_qualified_on_one_core(cli, suite, wheel, downloads):
    older, program = webgpu.wheel(downloads, "0.3.0"), webgpu.with_a_fake_card(PROGRAM)
    done = cli("qualify", chain(suite), "--base", older, "--new", wheel, "--mode", "validate", program=program)
    assert done.code == 0, done.text
    (base,), (new,) = (read_results(cli.home / "qualify" / side)["environments"].values() for side in ("base", "new"))
    assert (base["plugin"]["version"], new["plugin"]["version"]) == ("0.3.0", "0.4.0")
    assert base["plugin"]["build"] != new["plugin"]["build"] and base["onnxruntime_build"] == new["onnxruntime_build"]
    assert new["gpu"].startswith(("SwiftShader", "llvmpipe"))  # and not the card, which ONNX Runtime hands the plugin


@pytest.mark.slow
def test_a_qualification_of_plugins_is_timed_and_must_test_them(cli, suite, wheel, downloads):
    sides = ["--base", webgpu.wheel(downloads, "0.3.0"), "--new", f"{PACKAGE}==0.4.0"]
    program = webgpu.with_a_fake_card(PROGRAM)
    done = cli("qualify", chain(suite), *sides, "-e", "cpu", program=program)
    assert done.code == 2 and f"Add {PROVIDER}" in done.err
    cli("qualify", suite, *sides, "--time-budget", 0.5, "--max-rounds", 4, program=program)
    assert all(read_results(cli.home / "qualify" / side)["results"][0]["timing"] for side in ("base", "new"))


@pytest.mark.slow
def test_a_bisection_finds_the_release_of_the_plugin_that_broke_a_model(cli, suite, wheel, downloads, tmp_path):
    sizes = [zipfile.ZipFile(webgpu.wheel(downloads, each)).infolist() for each in ("0.3.0", "0.4.0")]
    newer = {each.file_size for listed in sizes for each in listed if each.filename.endswith(".so")}
    loaded = "[os.path.getsize(line.split()[-1]) for line in open('/proc/self/maps') if 'providers_webgpu' in line]"
    fault = WRONG_TANH.format(when=f"{newer} & set({loaded})")
    ends = ["--good", f"{PACKAGE}==0.1.0", "--bad", f"{PACKAGE}==0.4.0"]
    program, env = webgpu.with_a_fake_card(PROGRAM), plant(tmp_path / "fault", fault)
    done = cli("bisect", chain(suite), *ends, "-e", "webgpu", "--json", program=program, env=env)
    found = json.loads(done.out)
    assert (found["last_good"], found["first_bad"]) == (f"{PACKAGE}==0.2.1", f"{PACKAGE}==0.3.0"), done.text


@pytest.mark.slow
def test_two_cores_are_qualified_under_one_plugin(cli, suite, wheel, python_with, oldest_python):
    sides = ["--base", python_with("plugins", "onnxruntime==1.25.1", "onnx"), "--new", sys.executable]
    done = cli("qualify", chain(suite), *sides, "--plugin", wheel, "--mode", "validate")
    (base,), (new,) = (read_results(cli.home / "qualify" / side)["environments"].values() for side in ("base", "new"))
    assert done.code == 0 and base["plugin"] == new["plugin"] and base["onnxruntime"] != new["onnxruntime"]
    done = cli("run", suite, "--plugin", wheel, "--python", oldest_python)
    assert done.code == 3 and "ONNX Runtime 1.17.3 cannot load plugins" in done.err
