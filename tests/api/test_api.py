"""`modeltests.run`, `check` and `load`."""

import gc
import logging
import os
import re
import signal
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import psutil
import pytest

import modeltests
from modeltests import api
from tests.support import models
from tests.support.command import ROOT, busy_worker, is_gone, wait_for
from tests.support.fake_gpu import FakeGpu
from tests.support.faults import plant
from tests.support.models import X

CRASHES = """
    class Session(Base):
        def run(self, *arguments):
            return super().run(*arguments) if self.is_probe else os.kill(os.getpid(), signal.SIGSEGV)
"""
MANY_TYPES = """g (float a, int64[2] b, string[2] s, seq(float[n]) q, optional(float[1]) o, float[1] w)
    => (float c, int64[2] d, string[2] t, seq(float[n]) r, bool has, float[1] v) <float[1] w = {5}> {
    c = Neg(a)
    d = Neg(b)
    t = Identity(s)
    r = Identity(q)
    has = OptionalHasElement(o)
    v = Neg(w)
}"""


@pytest.fixture(autouse=True)
def like_the_command(cli, monkeypatch):
    for name, value in cli.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(tempfile, "tempdir", str(cli.scratch))
    monkeypatch.chdir(cli.home)


@pytest.fixture
def double(suite):
    return models.write_case(suite, name="double.onnx") / "double.onnx"


def test_the_manual_s_examples_run_and_load_no_runtime_into_the_caller(cli):
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/python.md").read_text(), re.MULTILINE | re.DOTALL)
    light = "import sys, modeltests; assert 'modeltests.api' not in sys.modules"
    done = cli("\n".join([light, *blocks, "assert 'onnxruntime' not in sys.modules"]), program=[sys.executable, "-c"])
    assert (done.code, done.err) == (0, "") and " cpu pass" in done.out and len(blocks) == 3
    assert modeltests.__all__ == api.__all__ and set(api.__all__) < set(dir(modeltests))


def test_a_run_follows_the_project_file_keeps_no_file_and_can_be_reproduced(cli, suite, caplog):
    models.off_by(suite / "near", 0.02)
    models.off_by(suite / "far", 0.2)
    (cli.home / "modeltests.toml").write_text('rtol = 0.05\nmode = "validate"\ntargets = ["cuda"]\noutput = "kept"')
    run = modeltests.run([suite], targets=["cpu"], k=["*r"])
    far, near = run.results
    assert (run.exit_code, far.status, near.status, far.log, far.evidence) == (1, "mismatch", "pass", None, None)
    assert not caplog.messages
    assert {path.name for path in cli.home.iterdir()} <= {"modeltests.toml", "tmp", "cache", "locks"}
    assert not list(cli.scratch.iterdir())
    again = cli(far.reproduce, program=["bash", "-c"])
    assert again.code == 1 and far.message in again.out


def test_a_check_with_an_output_keeps_what_reproduces_its_failure(cli, double):
    with pytest.raises(AssertionError, match=r"(?s)double on cpu: mismatch: test_data_set_1: y: .*reproduce: "):
        modeltests.check(double, [{"x": X}, {"x": X}], iter([{"y": 2 * X}, {"y": 3 * X}]), output="kept")
    (result,) = modeltests.load("kept").results
    assert result.message in Path("kept", result.log).read_text()
    assert result.message in cli(result.reproduce, program=["bash", "-c"]).out


def test_checks_on_several_threads_take_every_kind_of_value_and_leave_the_caller_as_it_was(cli, suite, monkeypatch):
    def state():
        me, log = psutil.Process(), logging.getLogger("modeltests")
        held = me.num_fds(), me.children(), threading.active_count(), list(cli.scratch.iterdir())
        return held, dict(os.environ), Path.cwd(), list(log.handlers), log.level, gc.get_threshold(), sys.stderr

    inputs = {"a": 1.5, "b": [1, 2], "s": np.array(["é", "z"]), "q": [[1], np.ones(2, ">f4")]}
    expected = {"c": np.float32(-1.5), "d": [-1, -2], "t": ["é", "z"], "r": [[1], [1, 1]], "has": False, "v": [-5]}
    more = [inputs, inputs | {"o": [1], "w": [7]}], [expected, expected | {"has": True, "v": [-7]}]
    (external,) = models.with_external_weights(suite).glob("*.onnx")
    np.save(suite / "unrelated.npy", X)
    constant = models.parse("g () => (float[1] y) <float[1] c = {2}> { y = Neg(c) }")
    calls = [(models.parse(MANY_TYPES), *more), (external, {"x": X}), (constant, {})]
    gc.collect()
    before = state()
    with monkeypatch.context() as patch, ThreadPoolExecutor() as threads:
        patch.delattr(signal, "signal")
        others = threads.map(lambda arguments: modeltests.check(*arguments), calls[1:])
        runs = [modeltests.check(*calls[0]), *others]
    assert [len(run.results[0].outputs) for run in runs] == [12, 1, 1]
    assert state() == before


def test_a_check_that_is_skipped_or_crashes_is_no_pass(double, tmp_path, monkeypatch):
    with pytest.raises(AssertionError, match="double on cpu: skipped"):
        modeltests.check(double, {"x": X}, {"y": 2 * X}, rules=[{"action": "skip"}])
    monkeypatch.setenv("PYTHONPATH", plant(tmp_path / "fault", CRASHES)["PYTHONPATH"])
    with pytest.raises(AssertionError, match=f"crash: .*SIGSEGV while running {re.escape(str(double))}"):
        modeltests.check(double, {"x": X}, {"y": 2 * X})


@pytest.mark.no_gpu
def test_a_check_that_falls_back_is_no_pass(double, tmp_path, monkeypatch):
    for name, value in (FakeGpu(tmp_path / "gpu").env | {"FAKE_FAULT": "one-node"}).items():
        monkeypatch.setenv(name, str(value))
    with pytest.raises(AssertionError, match="on cuda: fallback"):
        modeltests.check(models.parse(models.TWO_OUTPUTS), {"x": X}, target="cuda", rules=[{"min_share": 1}])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"inputs": iter([])}, "inputs is empty"),
        ({"inputs": {}}, "the input 'x' has no value"),
        ({"inputs": {"X": X}}, "no input 'X'. Did you mean 'x'"),
        ({"inputs": X}, "expected a dict of values by name"),
        ({"inputs": [None]}, "not list of NoneType"),
        ({"inputs": {"x": None}}, "'x' does not fit"),
        ({"expected": {}}, "expected has no output"),
        ({"expected": {"lable": [3]}}, "no output 'lable'. Did you mean 'label'"),
        ({"expected": {"label": [3.5]}}, "int64 cannot hold it"),
        ({"expected": []}, "inputs has more dicts than expected"),
        ({"expected": [{"label": [3]}] * 2}, "expected has more dicts than inputs"),
        ({"model": "missing.onnx"}, "missing.onnx: no such file"),
        ({"model": __file__}, "test_api.py: not an ONNX model"),
        ({"model": onnx.ModelProto()}, "no graph"),
        ({"targets": ["cpu"]}, "no option 'targets'"),
        ({"target": "cdua"}, "Did you mean 'cuda'"),
        ({"rtoll": 1}, "Did you mean 'rtol'"),
    ],
)
def test_a_check_that_is_used_wrongly_says_how(cli, arguments, words):
    with pytest.raises(modeltests.UserError, match=words):
        modeltests.check(**{"model": models.parse(models.CLASSIFY), "inputs": {"x": X}} | arguments)
    assert not list(cli.scratch.iterdir())


def test_what_stops_a_run_is_raised(double):
    with pytest.raises(modeltests.UserError, match="list of suites is empty"):
        modeltests.run([])
    with pytest.raises(modeltests.UserError, match="Name that with output"):
        modeltests.run(double, resume=True)
    with pytest.raises(modeltests.UserError, match="missing: no such folder"):
        modeltests.run("missing")
    with pytest.raises(modeltests.MachineError, match="has no NoSuchExecutionProvider"):
        modeltests.run(double, targets="NoSuchExecutionProvider")
    with pytest.raises(modeltests.UserError, match="cannot be read as results"):
        modeltests.load(double.parent)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_a_caller_that_is_interrupted_or_killed(cli, suite, number):
    code = f"""import modeltests, psutil, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
try: modeltests.run({str(models.endless(suite))!r}, targets="cpu", output="result")
except KeyboardInterrupt: print("left:", psutil.Process().children(recursive=True))"""
    caller = cli.start(code, program=[sys.executable, "-c"])
    busy_worker(caller)
    started = psutil.Process(caller.pid).children(recursive=True)
    caller.send_signal(number)
    assert cli.finish(caller).out == ("left: []\n" if number == signal.SIGINT else "")
    wait_for(lambda: all(map(is_gone, started)) and not list(cli.scratch.iterdir()))
    assert modeltests.load("result").exit_code == 3


def test_check_reads_no_project_file_when_config_is_none(cli, double):
    (cli.home / "modeltests.toml").write_text("atol = 1e9")
    with pytest.raises(AssertionError, match="mismatch"):
        modeltests.check(double, {"x": X}, {"y": X + 100}, config=None)


def test_the_runtime_on_the_caller_s_own_path_is_tested_and_reproduced(cli, suite, tmp_path, monkeypatch):
    (own := tmp_path / "my build/onnxruntime").mkdir(parents=True)
    real = Path(find_spec("onnxruntime").origin)
    (own / "__init__.py").write_text(f"__path__ = [{str(real.parent)!r}]\n{real.read_text()}\n__version__ = '1.99.0'")
    monkeypatch.delitem(sys.modules, "onnxruntime", raising=False)
    monkeypatch.syspath_prepend(own.parent)
    run = modeltests.run(models.off_by(suite, 0.1), targets="cpu", mode="validate")
    assert [each.onnxruntime for each in run.environments.values()] == ["1.99.0"]
    again = cli(run.results[0].reproduce, program=["bash", "-c"])
    assert again.code == 1 and "ONNX Runtime 1.99.0" in again.out, again.text
