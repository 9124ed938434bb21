"""Workers that are reused, that run side by side, and that share a host with other runs."""

import json
import sys
from itertools import combinations

import pytest

from tests.support import models
from tests.support.command import busy_worker
from tests.support.fake_gpu import FakeGpu
from tests.support.faults import plant

SPY = """
    import json
    class Session(Base):
        def run(self, *arguments):
            self.calls += 1
            start = time.monotonic()
            time.sleep(0.05)
            call = {"run": os.environ.get("RUN"), "worker": os.getpid(), "number": self.calls, "start": start}
            call |= {"end": time.monotonic(), "case": self.path.split("/")[-2], "forked": "forks" in sys.argv}
            with open(os.environ["CALLS"], "a") as file:
                print(json.dumps({**call, "probe": self.is_probe}), file=file)
            return super().run(*arguments)
"""
POISON = """
    poisoned = []
    class Session(Base):
        def run(self, *arguments):
            outputs = super().run(*arguments)
            if poisoned and self.path not in poisoned:
                {fault}
            if "/a/" in self.path:
                poisoned.append(self.path)
            return outputs
"""


@pytest.fixture
def spy(tmp_path):
    class Spy:
        env = plant(tmp_path / "fault", SPY) | {"CALLS": tmp_path / "calls"}

        def calls(self, *, probes=False):
            lines = (tmp_path / "calls").read_text().splitlines()
            (tmp_path / "calls").unlink()
            return [call for call in map(json.loads, lines) if probes or not call["probe"]]

    return Spy()


def overlap(one, other):
    return one["start"] < other["end"] and other["start"] < one["end"]


def cases(suite, names):
    for name in names:
        models.good(suite / name)
    return suite


@pytest.mark.parametrize(
    "fault", ["os.abort()", "outputs[0] += 1", "raise RuntimeError('a leftover')", "time.sleep(600)"]
)
def test_no_model_is_blamed_for_what_an_earlier_one_left(cli, suite, tmp_path, fault):
    models.write_case(cases(suite, "ab") / "c")
    env = plant(tmp_path / "fault", POISON.format(fault=fault))
    done = cli.validate(suite, "--jobs", 1, "--timeout", 2, env=env)
    assert (done.code, [len(result["warnings"]) for result in done.data["results"]]) == (0, [0, 1, 0])
    assert "other models had used" in done.result("b")["warnings"][0] and not list(cli.folder.glob("failures/*"))


@pytest.mark.parametrize("wrong_runs", [[1], [1, 3, 4, 5, 7]])
def test_a_model_that_fails_now_and_then_is_not_excused(cli, suite, tmp_path, wrong_runs):
    fault = f"""
        class Session(Base):
            def run(self, *arguments):
                with open({str(tmp_path / "count")!r}, "a") as file:
                    file.write("x" * ("/b/" in self.path))
                    return [output + (file.tell() in {wrong_runs}) for output in super().run(*arguments)]
    """
    done = cli.validate(cases(suite, "ab"), "--jobs", 1, env=plant(tmp_path / "fault", fault))
    assert done.statuses == {"a": "pass", "b": "mismatch"} and done.result("b")["outputs"][0]["differing"] == 4
    assert len(list(cli.folder.glob("failures/*/actual.*"))) == 1


def test_a_random_operator_gives_the_same_answer_in_any_worker(cli, suite):
    for name in "abc":
        models.write_case(
            suite / name, "g (float[1,4] x) => (float[1,4] y) { y = RandomUniformLike(x) }", ([models.X], [models.X])
        )
    runs = (cli.validate(suite, *flags).data["results"] for flags in ([], ["--isolate"]))
    assert len({result["outputs"][0]["message"] for results in runs for result in results}) == 1


@pytest.mark.parametrize("fault", ["raise MemoryError", "os.kill(os.getpid(), signal.SIGKILL)", "time.sleep(600)"])
def test_what_fails_only_beside_others_is_run_alone(cli, suite, tmp_path, fault):
    crowd = f"""
        class Session(Base):
            def run(self, *arguments):
                marker = {str(tmp_path / "a-runs")!r}
                if "/a/" in self.path:
                    open(marker, "w").close()
                    time.sleep(1.5)
                    os.remove(marker)
                elif "/b/" in self.path:
                    time.sleep(0.5)
                    if os.path.exists(marker):
                        {fault}
                return super().run(*arguments)
    """
    done = cli.validate(cases(suite, "ab"), "--jobs", 2, "--timeout", 3, env=plant(tmp_path / "fault", crowd))
    assert done.code == 0 and "so it was run alone" in done.result("b")["warnings"][0]


def test_workers_are_reused_unless_isolated_and_a_timing_starts_from_scratch(cli, suite, spy):
    cli.validate(cases(suite, "abc"), "--jobs", 1, env=spy.env)
    assert len({call["worker"] for call in spy.calls()}) == 1
    cli.validate(suite, "--isolate", env=spy.env)
    assert len({call["worker"] for call in spy.calls(probes=True)}) == 4
    cli("run", suite / "a", "-e", "cpu", "-t", 2, env=spy.env)
    validation, *timing = spy.calls()
    assert validation["forked"] and not any(call["forked"] for call in timing)


def test_a_runtime_that_starts_a_thread_as_it_loads_is_never_forked(cli, suite, tmp_path):
    fault = """
        import threading
        threading.Thread(target=time.sleep, args=[600], daemon=True).start()
        class Session(Base):
            def run(self, *arguments):
                assert "forks" not in sys.argv
                return super().run(*arguments)
    """
    assert cli.validate(cases(suite, "ab"), "--isolate", env=plant(tmp_path / "fault", fault)).code == 0


def test_the_run_goes_on_if_the_source_of_its_workers_dies(cli, suite):
    models.endless(cases(suite, "b") / "a")
    process = cli.start("run", suite, "-e", "cpu", "--mode", "validate", "--jobs", 1, "--timeout", 2)
    busy_worker(process).parent().kill()
    assert cli.finish(process).statuses == {"a": "timeout", "b": "pass"}


def test_jobs_run_side_by_side_longest_first(cli, suite, spy):
    cli.validate(cases(suite, "abcdefgh"), "-o", "earlier")
    data = json.loads((path := cli.home / "earlier/results.json").read_text())
    for position, result in enumerate(data["results"]):
        result["duration_s"] = position
    path.write_text(json.dumps(data))
    done = cli.validate(suite, "--jobs", 2, "--durations", "earlier", env=spy.env)
    calls = sorted(spy.calls(), key=lambda call: call["start"])
    assert calls[0]["case"] in "gh" and calls[-1]["case"] in "ab" and list(done.statuses) == list("abcdefgh")
    assert any(overlap(*two) for two in combinations(calls, 2))


def test_cases_that_would_not_fit_in_memory_together_take_turns(cli, suite, spy):
    small = "from modeltests.backends import host; host.free_memory = lambda: 1000"
    program = [sys.executable, "-c", f"{small}; import modeltests.__main__"]
    assert cli.validate(cases(suite, "abcd"), "--jobs", 4, env=spy.env, program=program).code == 0
    assert not any(overlap(*two) for two in combinations(spy.calls(), 2))


def test_nothing_of_any_run_on_the_host_goes_on_during_a_timing(cli, suite, spy):
    cases(suite, "abcd")
    flags = ["-e", "cpu", "-t", 10, "--jobs", 3]
    runs = [cli.start("run", suite, *flags, "-o", n, "--cache", f"cache-{n}", env=spy.env | {"RUN": n}) for n in "xy"]
    assert [cli.finish(run).code for run in runs] == [0, 0]
    calls = spy.calls(probes=True)
    timers = {call["worker"] for call in calls if call["number"] > 1}
    assert len(timers) == 8
    for one, other in combinations(calls, 2):
        assert not (timers & {one["worker"], other["worker"]} and overlap(one, other))


def test_a_cpu_reference_is_made_once_for_all_targets(cli, suite, tmp_path):
    gpu = FakeGpu(tmp_path / "gpu")
    with (gpu.folder / "sitecustomize.py").open("a") as file:
        file.write(f"""
    opened = Session.__init__
    def counting(self, path, settings, **options):
        plain = settings.graph_optimization_level == onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        if plain and path.endswith("/model.onnx"):  # calibration and the FP16 conversion run copies of their own
            print("x", file=open({str(tmp_path / "references")!r}, "a"))
        opened(self, path, settings, **options)
    Session.__init__ = counting
""")
    done = cli.validate(models.write_case(suite), targets="cpu,cuda,cuda-fp16", env=gpu.env)
    assert (done.code, len(done.data["results"]), (tmp_path / "references").read_text()) == (0, 3, "x\n")


def test_gpus_that_are_alike_share_the_cases_and_another_kind_is_left_out(cli, suite, tmp_path):
    gpu = FakeGpu(tmp_path / "gpu")
    env = gpu.env | {"FAKE_GPU": "NVIDIA A10,NVIDIA T4,NVIDIA A10"}
    done = cli("run", cases(suite, "abcdef"), "-e", "cuda", "-t", 2, "--jobs", 1, env=env)
    assert (done.code, len(done.data["environments"]), len(done.data["results"])) == (0, 1, 6)
    assert "GPU 1 is not used: it is another kind (NVIDIA T4)" in done.err
    assert {session["gpu"] for session in gpu.sessions()} == {"0", "2"}
    done = cli.validate(suite, "--option", "cuda:device_id=1", targets="cuda", env=env)
    assert [each["gpu"] for each in done.data["environments"].values()] == ["NVIDIA T4"]
    assert {(session["gpu"], session["options"]["device_id"]) for session in gpu.sessions()} == {("0", "1")}
