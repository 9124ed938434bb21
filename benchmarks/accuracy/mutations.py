"""Plant faults in real models. How many does each check catch, and how often does `explain` name the node?

    python -m benchmarks.accuracy.mutations ZOO_FOLDER [--faults 240] [--explained 40]

A fault changes the answer if some output moves by more than 1% of its largest value, or an exact output, a shape or
the winning class changes. Polygraphy must be installed.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from polygraphy.comparator import IterationResult, SimpleCompareFunc
from polygraphy.logger import G_LOGGER

from modeltests.suites.builtin.models import MODELS
from modeltests.suites.builtin.suite import write_case
from modeltests.suites.data.data_sets import open_data_sets, read_signature

MODELTESTS = [sys.executable, "-m", "modeltests"]


def weights_of(model, least_rank, most_rank=9):
    floats = {each.name: each for each in model.graph.initializer if each.data_type in (1, 3)}
    return [
        (node, floats[name])
        for node in model.graph.node
        for name in node.input
        if name in floats
        and least_rank <= sum(size > 1 for size in floats[name].dims) <= most_rank
        and sum(name in other.input for other in model.graph.node) == 1
    ]


def rewrite(choices, rng, change):
    node, tensor = rng.choice(choices)
    array = numpy_helper.to_array(tensor).copy()
    change(array)
    tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    return node


def changed_weight(model, rng):
    def change(array):
        array.flat[rng.randrange(array.size)] = rng.choice([-1, 1]) * min(127, 4 * float(np.abs(array).max()))

    return rewrite(weights_of(model, 2), rng, change)


def swapped_channels(model, rng):
    def change(array):
        rows = np.moveaxis(array, next(axis for axis, size in enumerate(array.shape) if size > 1), 0)
        first, second = rng.sample(range(len(rows)), 2)
        rows[[first, second]] = rows[[second, first]]

    return rewrite(weights_of(model, 2), rng, change)


def dropped_bias(model, rng):
    return rewrite(weights_of(model, 1, 1), rng, lambda array: array.fill(0))


def after_an_output(model, rng, ports, operator, value):
    name = rng.choice([port.name for port in ports if port.type.tensor_type.elem_type == 1])
    for node in model.graph.node:
        for names in (node.input, node.output):
            names[:] = [f"{name}_sound" if each == name else each for each in names]
    model.graph.initializer.append(numpy_helper.from_array(np.float32(value), "planted"))
    model.graph.node.append(helper.make_node(operator, [f"{name}_sound", "planted"], [name], "planted_node"))
    model.ir_version = max(model.ir_version, 4)
    return model.graph.node[-1]


def shifted_box(model, rng):
    boxes = [port for port in model.graph.output if "box" in port.name]
    return after_an_output(model, rng, boxes, "Add", rng.uniform(0.02, 0.2) * np.array([1, 0, 1, 0]))


def zeroed_output(model, rng):
    return after_an_output(model, rng, model.graph.output, "Mul", 0)


FAULTS = [changed_weight, swapped_channels, dropped_bias] * 3 + [shifted_box, zeroed_output]


def answers(model, inputs):
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    return [value for fed in inputs for value in session.run(None, fed)]


def changes_the_answer(right, given):
    if right.shape != given.shape or right.dtype.kind != "f":
        return not np.array_equal(right, given)
    other_class = right.ndim == 2 and (right.argmax(-1) != given.argmax(-1)).any()
    return bool(other_class or not np.abs(right - given).max(initial=0) <= 0.01 * np.abs(right).max(initial=0))


def polygraphy_objects(right, given):
    pair = (IterationResult({"y": value}, runner_name=name) for name, value in (("a", right), ("b", given)))
    return not all(SimpleCompareFunc()(*pair).values())


def the_old_rule_objects(right, given):
    return right.shape != given.shape or np.mean(np.abs(right.astype(float) - given) > 20) >= 0.2


def originals(zoo, folder):
    shutil.copytree(zoo, folder, ignore=shutil.ignore_patterns("*.json", "*.md"), copy_function=shutil.copyfile)
    for name, generate in MODELS.items():
        if name != "text-decoder":  # it has no stored outputs to mutate
            write_case(generate(), folder / name / "model.onnx")
    for model in folder.iterdir():
        model.chmod(0o755)
        if not any(model.glob("test_data*")):
            subprocess.run([*MODELTESTS, "record", model], check=True, capture_output=True)
        data_sets = open_data_sets(sorted(model.glob("test_data*")), read_signature(model / "model.onnx"))
        stored = [data.outputs()[port.name] for data in data_sets for port in data.signature.outputs]
        yield model, [data.inputs() for data in data_sets], stored


def plant(bases, suite, wanted):
    """Each case with its node, whether the answer changed, and what the other two checks say."""
    rng, planted = random.Random(0), {}
    while sum(each["changed"] for each in planted.values()) < wanted:
        (folder, inputs, stored), fault = rng.choice(bases), rng.choice(FAULTS)
        model = onnx.load(folder / "model.onnx")
        try:
            node = fault(model, rng)
        except IndexError:  # this model has nothing of the kind
            continue
        name = f"{folder.name}/{fault.__name__}-{len(planted)}"
        (suite / name).mkdir(parents=True)
        onnx.save(model, suite / name / "model.onnx")
        for data in folder.glob("test_data*"):
            (suite / name / data.name).symlink_to(data)
        planted[name] = {"node": node.name or node.output[0], **judge(stored, answers(model, inputs))}
    return planted


def judge(stored, given):
    checks = {"changed": changes_the_answer, "Polygraphy": polygraphy_objects, "the old rule": the_old_rule_objects}
    return {name: any(map(check, stored, given)) for name, check in checks.items()}


def statuses(suite, output):
    subprocess.run(
        [*MODELTESTS, "run", suite, "-e", "cpu", "--mode", "validate", "--diagnose-budget=0", "-o", output],
        capture_output=True,
    )
    return {each["case"]: each["status"] for each in json.loads((output / "results.json").read_text())["results"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("--faults", type=int, default=240, help="that change the answer")
    parser.add_argument("--explained", type=int, default=40)
    arguments = parser.parse_args()
    np.seterr(all="ignore")  # Polygraphy divides by zero
    G_LOGGER.module_severity = G_LOGGER.CRITICAL
    onnxruntime.set_default_logger_severity(3)
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        bases = list(originals(arguments.zoo, home / "sound"))
        planted = plant(bases, home / "faulty", arguments.faults)
        for case, status in statuses(home / "faulty", home / "result").items():
            planted[case]["modeltests"] = status == "mismatch"
        sound = [judge(stored, answers(onnx.load(folder / "model.onnx"), inputs)) for folder, inputs, stored in bases]
        for each, status in zip(sound, statuses(home / "sound", home / "result").values(), strict=True):
            each["modeltests"] = status != "pass"
        changed = {case: each for case, each in planted.items() if each["changed"]}
        kinds = Counter(case.split("/")[1].split("-")[0] for case in changed)
        print(f"{len(planted)} faults in {len(bases)} models; {len(changed)} change the answer: {dict(kinds)}")
        for check in ("modeltests", "Polygraphy", "the old rule"):
            caught, alarms = (sum(each[check] for each in group) for group in (changed.values(), sound))
            print(f"{check:13} catches {caught} ({caught / len(changed):.1%}); {alarms} alarms on sound models")
        named = 0
        for case in (chosen := list(changed)[: arguments.explained]):
            original = home / "sound" / case.split("/")[0] / "model.onnx"
            command = [
                "explain",
                home / "faulty" / case,
                "-e",
                "cpu",
                "--json",
                "--against",
                original,
                "-o",
                home / "explained",
            ]
            done = subprocess.run([*MODELTESTS, *command], capture_output=True, text=True)
            found = json.loads(done.stdout or "{}")
            named += found.get("node") == planted[case]["node"]
            if found.get("node") != planted[case]["node"]:
                print(f"  {case}: planted in {planted[case]['node']}, found {found.get('node')} {done.stderr}")
        print(f"explain names the planted node in {named} of {len(chosen)}")


if __name__ == "__main__":
    main()
