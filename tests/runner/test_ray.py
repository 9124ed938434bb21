"""--ray, on a real cluster of two nodes."""

import json
import socket

import pytest

from tests.support import custom_ops, models
from tests.support.command import wait_for
from tests.support.compiled import write_ort
from tests.support.fake_gpu import FakeGpu
from tests.support.faults import plant
from tests.support.kills import processes_of, write_suite
from tests.support.ray_cluster import Cluster

pytest.importorskip("ray")
pytestmark = pytest.mark.xdist_group("ray")

HELD = """
    class Session(Base):
        def run(self, *arguments):
            if not self.is_probe and os.path.exists(hold := os.environ["HOLD"]):
                open(f"{hold}.{os.environ['MODELTESTS_MACHINE']}", "w").close()
                while os.path.exists(hold):
                    time.sleep(0.05)
            return super().run(*arguments)
"""


@pytest.fixture
def cluster(cli):
    started = Cluster(cli.env)
    cli.env |= started.variables
    yield started
    started.close()


def judged(done):
    keys = ("case", "target", "status", "message", "reference", "outputs", "fingerprint", "evidence")
    return [[result[key] for key in keys] for result in done.data["results"]]


def machines(done):
    return {result["machine"] for result in done.data["results"]}


@pytest.mark.slow
def test_a_node_gets_settings_custom_operators_and_originals(cli, suite, cluster):
    library = pytest.importorskip(custom_ops.MODULE).get_library_path()
    write_ort(models.write_case(suite, custom_ops.with_operator()) / "model.ort", custom_ops.with_operator(), library)
    cluster.add("head", "--num-cpus=1", hiding=suite)
    flags = ["--custom-ops", custom_ops.MODULE, "--session", "intra_op_num_threads=1"]
    done = cli.validate(suite, "--ray", cluster.address, *flags)
    assert (done.statuses, machines(done)) == ({"suite": "pass", "model.ort": "pass"}, {"head"}), done.text
    assert done.result("model.ort")["reference"] == "original" and done.result("suite")["variant"]["session"]


def test_two_nodes_give_a_plain_runs_verdicts_even_if_one_is_killed(cli, suite, cluster, tmp_path):
    write_suite(suite, 24)
    models.with_external_weights(suite / "weights")
    (linked := models.with_external_weights(suite / "linked") / "weights.bin").unlink()
    linked.symlink_to("../weights/weights.bin")
    plain = judged(cli.validate(suite))
    files = {path: path.read_bytes() for path in cli.folder.glob("failures/*/*")}
    env = plant(tmp_path / "fault", HELD) | {"HOLD": (hold := tmp_path / "hold")}
    cluster.add("head", "--num-cpus=1", env=env)
    cluster.add("second", "--num-cpus=1", env=env, hiding=suite)

    done = cli.validate(suite, "--ray", cluster.address)
    assert (done.code, judged(done), machines(done)) == (1, plain, {"head", "second"}), done.text
    assert files and files == {path: path.read_bytes() for path in cli.folder.glob("failures/*/*")}
    assert "--ray" not in done.result("case-1")["reproduce"] and not list(cli.scratch.iterdir())
    assert cli.validate(suite, "--ray", cluster.address, "--resume").data["run"]["reused"] == len(plain)

    def start_and_hold():
        hold.touch()
        process = cli.start("run", suite, "-e", "cpu", "--mode", "validate", "--ray", cluster.address)
        for marker in (hold.with_suffix(".head"), hold.with_suffix(".second")):
            wait_for(marker.exists, 60)
            marker.unlink()
        return process

    process = start_and_hold()
    process.kill()
    process.communicate()
    wait_for(lambda: not processes_of(cli, "boot.py"), 20)
    wait_for(lambda: not list(cli.scratch.iterdir()), 20)

    process = start_and_hold()
    cluster.kill("second")
    hold.unlink()
    done = cli.finish(process)
    assert (done.code, judged(done), cli.journalled()) == (1, plain, len(plain)), done.text
    assert "node second" in done.err and "was lost" in done.err


@pytest.mark.slow
def test_each_kind_of_gpu_runs_every_gpu_pair_under_its_own_rules(cli, suite, cluster, tmp_path):
    models.good(suite / "good")
    models.off_by(suite / "rough", 0.04)
    rules = models.write_rules(cli.home / "rules.json", {"gpu": "A10", "rtol": 0.1}, {"target": "cpu", "rtol": 0.1})
    gpu = FakeGpu(tmp_path / "gpu")
    for name, kind in (("head", "A10"), ("second", "A40")):
        resources = json.dumps({f"accelerator_type:{kind}": 1})
        env = gpu.env | {"FAKE_GPU": f"NVIDIA {kind}"}
        cluster.add(name, "--num-cpus=1", "--num-gpus=1", f"--resources={resources}", env=env)
    arguments = [suite, "--ray", cluster.address, "--tolerances", rules]

    done = cli("run", *arguments, "-e", "cpu,cuda", "-t", 3)
    environments = done.data["environments"]
    seen = [(r["case"], environments[r["environment"]]["gpu"], r["machine"], r["status"]) for r in done.data["results"]]
    assert seen == [
        ("good", None, "head", "pass"),
        ("good", "NVIDIA A10", "head", "pass"),
        ("good", "NVIDIA A40", "second", "pass"),
        ("rough", None, "head", "pass"),
        ("rough", "NVIDIA A10", "head", "pass"),
        ("rough", "NVIDIA A40", "second", "mismatch"),
    ], done.text
    assert done.code == 1 and "rough (NVIDIA A40)" in done.out and done.data["results"][2]["timing"]
    done = cli.validate(*arguments, "--ray-gpu", "a10", targets="cuda")
    assert (done.code, machines(done)) == (0, {"head"})
    done = cli.validate(*arguments, "--ray-gpu", "A100", targets="cuda")
    assert done.code == 3 and "Did you mean 'A10'?" in done.err

    models.endless(suite / "endless")
    flags = ["-e", "cuda", "--mode", "validate", "--calibrate", "off", "--ray-gpu", "A40", "-k", "endless"]
    process = cli.start("run", *arguments, *flags)
    wait_for(lambda: any("endless" in session["model"] for session in gpu.sessions()))
    cluster.kill("second")
    done = cli.finish(process)
    assert (done.code, done.data["run"]["complete"]) == (3, False) and "No other like it is left" in done.err


def test_no_cluster_exits_3_and_bad_usage_2(cli):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        done = cli.validate("--ray", f"127.0.0.1:{ours.getsockname()[1]}")
    assert done.code == 3 and "ray start --head" in done.err
    assert [cli.validate(*flags).code for flags in (["--ray", ""], ["--ray", "local"], ["--ray-gpu", "A10"])] == [2] * 3
