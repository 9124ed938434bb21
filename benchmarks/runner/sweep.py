"""A sweep of the onnx 1.17 wheel's 1,428 test folders: our time beside the floor and Polygraphy, as whole processes.

python -m benchmarks.runner.sweep WHEEL_OR_FOLDER [-e cuda] [--sample N] [--variants]

Get the wheel with `pip download --no-deps onnx==1.17.0`. Polygraphy must be installed. It checks one model in a
process, against the same stored data, which is put in its format beforehand. With --sample, only every so many
cases go through it, and its time is scaled up. --sample 0 leaves it out.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import zipfile
from contextlib import closing, suppress
from pathlib import Path

from benchmarks.common import COMMAND, seconds, verdicts
from benchmarks.runner import bare_loop

KINDS = ("node", "simple", "pytorch-converted", "pytorch-operator")
PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
POLYGRAPHY = "import sys; {}from polygraphy.tools import main; sys.exit(main())"
PRELOAD = "import onnxruntime; onnxruntime.preload_dlls(); "


def suites_in(source, scratch):
    if source.is_file():
        with zipfile.ZipFile(source) as wheel:
            wheel.extractall(scratch, [name for name in wheel.namelist() if "/backend/test/data/" in name])
        source = scratch / "onnx/backend/test/data"
    return [source / kind for kind in KINDS]


def polygraphy_seconds(model, target, scratch):
    from polygraphy.comparator import IterationResult, RunResults
    from polygraphy.json import save_json
    from polygraphy.logger import G_LOGGER

    G_LOGGER.module_severity = G_LOGGER.CRITICAL
    graph, data, stored = bare_loop.onnx.load(model).graph, model.parent / "test_data_set_0", []
    with suppress(Exception):  # it has no format for a sequence or a map, and then only runs the model
        weights = {tensor.name for tensor in graph.initializer}
        inputs = [port.name for port in graph.input if port.name not in weights]
        save_json([dict(zip(inputs, bare_loop.tensors(data, "input"), strict=True))], str(scratch / "inputs.json"))
        outputs = dict(zip((port.name for port in graph.output), bare_loop.tensors(data, "output"), strict=True))
        results = RunResults()
        results.append(("stored", [IterationResult(outputs, runner_name="stored")]))
        results.save(str(scratch / "outputs.json"))
        stored = ["--load-inputs", scratch / "inputs.json", "--load-outputs", scratch / "outputs.json"]
    start = [sys.executable, "-c", POLYGRAPHY.format("" if target == "cpu" else PRELOAD)]
    flags = ["--onnxrt", "--providers", target, "--atol", "1e-3", "--rtol", "1e-3", *stored]
    taken, done = seconds([*start, "run", model, *flags], codes=None)
    return taken, done.returncode == 0


def other_ways(ours, scratch, *, on_ray):
    """The same sweep in other ways, none of which may change a verdict."""
    plain, other = verdicts(scratch / "result"), ["-o", scratch / "other"]

    def compare(name, *commands):
        taken = sum(seconds(command)[0] for command in commands)
        found = verdicts(scratch / "other")
        differing = [key for key in plain | found if plain.get(key) != found.get(key)]
        print(f"{name:12}{taken:8.2f} s   {len(differing)} verdicts differ", *differing[:5], flush=True)

    shards = [[*ours, "--shard", f"{n}/3", "--durations", scratch / "result", "-o", scratch / n] for n in "123"]
    compare("3 shards", *shards, [*COMMAND[:-1], "merge", *(scratch / n for n in "123"), *other])
    compare("--jobs 1", [*ours, "--jobs", "1", *other])
    compare("--isolate", [*ours, "--isolate", *other])
    if on_ray:
        from tests.support.ray_cluster import Cluster

        with closing(Cluster(dict(os.environ))) as cluster:
            os.environ.update(cluster.variables)
            for node in ("head", "second"):
                cluster.add(node, "--num-cpus=1")
            compare("--ray", [*ours, "--ray", cluster.address, *other])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("-e", dest="target", choices=PROVIDERS, default="cpu")
    parser.add_argument("--sample", type=int, default=sys.maxsize, metavar="N")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--variants", action="store_true", help="also in shards, on one job, isolated and on Ray")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        suites = suites_in(arguments.source.absolute(), scratch := Path(name))
        models = sorted(model for suite in suites for model in suite.glob("*/model.onnx"))
        floor = [sys.executable, bare_loop.__file__, PROVIDERS[arguments.target], *suites]
        ours = [*COMMAND, *suites, "-e", arguments.target, "--mode", "validate"]
        pair = (floor, [*ours, "-o", scratch / "result"])
        rounds = [[seconds(command)[0] for command in pair] for _ in range(arguments.rounds + 1)][1:]
        print("rounds:", *(f"{floor:.2f} and {ours:.2f};" for floor, ours in rounds), flush=True)
        floor_s, our_s = map(statistics.median, zip(*rounds, strict=True))
        ratios = sorted(ours / floor for floor, ours in rounds)
        statuses = list(verdicts(scratch / "result").values())
        tally = json.dumps({status: statuses.count(status) for status in sorted(set(statuses))})
        print(f"{len(models)} cases on {arguments.target}, {len(os.sched_getaffinity(0))} cores: {tally}")
        spread = f"{ratios[0]:.2f} to {ratios[-1]:.2f}"
        print(f"floor       {floor_s:8.2f} s")
        print(f"modeltests  {our_s:8.2f} s   {our_s / floor_s:.2f} times the floor (single rounds: {spread})")
        if count := min(arguments.sample, len(models)):
            sample = (models[n * len(models) // count] for n in range(count))
            theirs = [polygraphy_seconds(model, arguments.target, scratch) for model in sample]
            their_s, passed = statistics.mean(taken for taken, _ in theirs) * len(models), sum(ok for _, ok in theirs)
            print(f"Polygraphy  {their_s:8.2f} s   {their_s / our_s:.0f} times ours (it passed {passed} of {count})")
        if arguments.variants:
            other_ways(ours, scratch, on_ray=arguments.target == "cpu")


if __name__ == "__main__":
    main()
