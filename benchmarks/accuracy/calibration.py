"""False alarms, caught faults and predicted errors with calibrated bounds, fixed tolerances and Polygraphy's default.

    python -m benchmarks.accuracy.calibration FOLDER... [-e cuda,cuda-fp16] [--half HALF] [--deep] [--json FILE]

Each FOLDER holds models, such as those of calibration_models.py. In the order of their names, every other model is in
the tuning half. Sound models go through the real command. A fault is planted in the sessions under test and not in the
file, as a fault of a runtime would be, and is judged by the workers' own functions. One that the calibrated bound alone
misses goes through the real command too, as does each fault of a model that chooses. A fault counts if it moves an
output by over 1% of its largest value on the CPU. Polygraphy must be installed.
"""

import argparse
import json
import math
import multiprocessing
import random
import tempfile
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from polygraphy.logger import G_LOGGER

from benchmarks.accuracy.mutations import polygraphy_objects, weights_of
from benchmarks.accuracy.weight_faults import KINDS, FaultySession, dropped_bias, variables_for
from benchmarks.common import run
from modeltests.accuracy.calibration.task import calibrate
from modeltests.accuracy.fp16.task import convert_to_fp16
from modeltests.accuracy.nodes.checker import NodeChecker
from modeltests.accuracy.reference.task import make_reference
from modeltests.accuracy.validation import check_data_set
from modeltests.backends.registry import TARGETS, load_backend
from modeltests.backends.session import SessionRequest
from modeltests.results.calibration import PRECISIONS, Role
from modeltests.results.tolerances import Override, Tolerances
from modeltests.suites.data.data_sets import open_data_sets, read_signature
from modeltests.worker.tasks import Calibrate, Check, ConvertToFp16, MakeReference, Reference

TARGET_FACTS = {"cpu": ("fp32", 1e-3), "cuda": ("tf32", 0.01), "cuda-fp16": ("fp16", 0.04)}  # with the fixed tolerance
CHECKS = ("default", "--deep", "bound alone", "fixed", "Polygraphy")
FAULTS_PER_MODEL, MOST_TRIES = 9, 48


def answers(request, data_sets, fault):
    FaultySession.fault = fault
    session = load_backend(request.target).open_session(request)
    return [session.run(data.inputs()) for data in data_sets]


def share_moved(want, got):
    if got.shape != want.shape:
        return 1
    return np.abs(got - want).max() / np.abs(want).max() if want.size else 0


def moved(right, given):
    pairs = ((want, got) for one, other in zip(right, given, strict=True) for want, got in zip(one, other, strict=True))
    sizes = (share_moved(want, got) for want, got in pairs)
    return max(float(np.nan_to_num(size, nan=1)) for size in sizes)


def choose_faults(request, data_sets, name):
    model, rng, chosen = onnx.load(request.model, load_external_data=False), random.Random(name), []
    right, matrices, vectors = answers(request, data_sets, None), weights_of(model, 2), weights_of(model, 1, 1)
    biases = [each for each in vectors if each[1].name == each[0].input[-1] or each[0].op_type == "Add"]
    for number in range(MOST_TRIES):
        kind = KINDS[number % len(KINDS)]
        if len(chosen) < FAULTS_PER_MODEL and (weights := biases if kind is dropped_bias else matrices):
            fault = rng.choice(weights)[1].name, kind, number
            if (size := moved(right, answers(request, data_sets, fault))) > 0.01:
                chosen.append((fault, size))
    return chosen


def has_wrong_node(request, data_sets, arithmetic):
    checker = NodeChecker(request, arithmetic)
    return any(finding.message for data in data_sets for finding in checker.findings(data.inputs()))


def verdicts(request, data_sets, check, arithmetic, fault, deep):
    """Whether each check objects. The nodes are checked only for a fault that the outputs do not show."""
    outputs = list(zip(data_sets, answers(request, data_sets, fault), strict=True))
    calibrated, fixed = (
        [each for data, values in outputs for each in check_data_set(data, values, against)]
        for against in (check, replace(check, calibration=None))
    )
    caught = not all(each.passed for each in calibrated)
    pairs = [pair for data, values in outputs for pair in zip(data.outputs().values(), values, strict=True)]
    return {
        "bound alone": caught,
        "--deep": caught or bool(deep and fault and has_wrong_node(request, data_sets, arithmetic)),
        "fixed": not all(each.passed for each in fixed),
        "Polygraphy": any(want.shape != got.shape or polygraphy_objects(want, got) for want, got in pairs),
        "used": max(each.tolerance_used or 0 for each in calibrated),
    }


def command_fails(folder, target, fault, cache):
    """Whether the real command, with no flag that bears on its checks, gives a mismatch."""
    with tempfile.TemporaryDirectory() as name:
        flags = ["-e", target, "--mode", "validate", "--diagnose-budget", 0, "--cache", cache, "--jobs", 1]
        (result,) = run(folder, *flags, variables=variables_for(fault, Path(name)))
    return result["status"] == "mismatch"


def try_faults(folder, target_name, cache, deep):
    """The verdicts on one model and target: sound, and with each of its faults."""
    np.seterr(all="ignore")
    G_LOGGER.module_severity = G_LOGGER.CRITICAL
    onnxruntime.set_default_logger_severity(4)
    onnxruntime.InferenceSession, FaultySession.fault, found = FaultySession, None, []
    with tempfile.TemporaryDirectory() as name:
        home, model = Path(name), Path(name, "model.onnx")
        onnx.save(onnx.load(folder / "model.onnx"), model, save_as_external_data=True, location="weights.bin")
        reference = Reference(tuple(sorted(folder.glob("test_data*"))), "stored")
        if not any(folder.glob("test_data*/output*")):
            reference = make_reference(MakeReference(model, reference.data_sets, home), len)
        data_sets = open_data_sets(reference.data_sets, read_signature(model))
        faults = choose_faults(SessionRequest(model, TARGETS["cpu"], home, shares_cores=True), data_sets, folder.name)
        (precision, fixed), target = TARGET_FACTS[target_name], TARGETS[target_name]
        request, arithmetic = SessionRequest(model, target, home, shares_cores=True), PRECISIONS[precision]
        tolerances = Tolerances((Override({"atol": fixed, "rtol": fixed, "unless_calibrated": True}),))
        (scratch := home / "scratch").mkdir()
        if target.fp16:
            made = convert_to_fp16(ConvertToFp16(model, scratch / "fp16.onnx", reference.data_sets), len)
            request, arithmetic = replace(request, model=made.model), replace(arithmetic, kept=made.kept)
        calibration = calibrate(Calibrate(model, reference, tolerances, arithmetic, scratch), len)
        check = Check(reference, tolerances, calibration=calibration, role=Role.BOUND_ONLY, model=model)
        for fault, size in [(None, 0), *faults]:
            what = {"model": folder.name, "target": target.name, "moved": size}
            what["fault"] = fault and f"{fault[1].__name__} in {fault[0]}"
            what |= verdicts(request, data_sets, check, arithmetic, fault, deep)
            settled = not fault or (what["bound alone"] and not calibration.chosen)
            what["default"] = what["bound alone"] if settled else command_fails(folder, target.name, fault, cache)
            found.append(what)
    return found


def sound_models(folders, targets, jobs, cache, deep):
    """What the real command says about the sound models, with no flag and perhaps with --deep."""
    flags = ["-e", ",".join(targets), "--mode", "validate", "--diagnose-budget", 0, "--jobs", jobs, "--cache", cache]
    flags += ["--calibrate", "on"] if "cpu" in targets else []
    results = run(*folders, *flags)
    return list(map(summary, results, run(*folders, *flags, "--deep") if deep else results))


def summary(result, deep):
    rounding = [each["rounding"] for each in result["outputs"] if (each["rounding"] or {}).get("predicted_rms")]
    ratios = [each["rms_error"] / each["predicted_rms"] for each in rounding]
    slack = max(((each["rounding"] or {}).get("slack", 0) for each in result["outputs"]), default=0)
    return {
        "model": result["case"],
        "target": result["target"],
        "default": result["status"] != "pass",
        "--deep": deep["status"] != "pass",
        "slack": slack,
        "needed nodes": bool(result["nodes"]),
        "used": max((each["tolerance_used"] or 0 for each in result["outputs"]), default=math.inf),
        "real over predicted": math.sqrt(np.mean(np.square(ratios))) if ratios else 0,
        "weak": any(each["weak"] for each in result["outputs"]),
        "nodes": deep["nodes"] or {},
        "said": " ".join([result["message"] or deep["message"], *result["warnings"]]).strip(),
        "seconds": result["duration_s"],
    }


def report(sound, tried, halves, targets, deep):
    print("| Model | Half | Target | Slack | Share of bound | Real over predicted RMS | Highest share for a node |")
    for each in sound:
        operator, most = max(each["nodes"].get("most_used", {}).items(), key=lambda item: item[1], default=("", 0))
        figures = f"{each['used']:.2f}{' weak' * each['weak']} | {each['real over predicted']:.2f} | {most} {operator}"
        figures = f"{each['slack']:.3f}{' nodes' * each['needed nodes']} | {figures}"
        print(f"| {each['model']} | {halves[each['model']]} | {each['target']} | {figures} | {each['said'][:400]}")
    for target in targets:
        for half in [*sorted(set(halves.values()), reverse=True), "all"]:
            own, rows = (
                [each for each in group if each["target"] == target and half in (halves[each["model"]], "all")]
                for group in (sound, tried)
            )
            faults, clean = ([each for each in rows if bool(each["fault"]) is planted] for planted in (True, False))
            near = sum(1 / 2.5 <= each["real over predicted"] <= 2.5 for each in own)
            print(f"\n{target}, {half}: {len(own)} models, {len(faults)} faults; RMS within 2.5 times for {near}")
            for check in (each for each in CHECKS if faults and (deep or each != "--deep")):
                failing = {each["model"] for each in (own if check in CHECKS[:2] else clean) if each[check]}
                caught = [each for each in faults if each[check]]
                anyway = sum(each["model"] in failing for each in caught)
                share = f"{len(caught)} ({len(caught) / len(faults):.1%})"
                print(
                    f"  {check:11} {len(failing):2} false alarms; catches {share}, {anyway} on models that fail anyway"
                )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("-e", dest="targets", type=lambda text: text.split(","), default=["cuda", "cuda-fp16"])
    parser.add_argument("--half", choices=["tuning", "held-out"])
    parser.add_argument("--deep", action="store_true", help="also try --deep, which takes much longer")
    parser.add_argument("--jobs", type=int, default=6)
    parser.add_argument("--json", type=Path, help="also write every verdict here")
    arguments = parser.parse_args()
    models = {path.parent.name: path.parent for folder in arguments.folders for path in folder.glob("*/model.onnx")}
    halves = {name: ("tuning", "held-out")[number % 2] for number, name in enumerate(sorted(models))}
    halves = {name: half for name, half in halves.items() if arguments.half in (None, half)}
    folders = sorted(
        (models[name].resolve() for name in halves), key=lambda path: -(path / "model.onnx").stat().st_size
    )
    context, targets, deep = multiprocessing.get_context("spawn"), arguments.targets, arguments.deep
    with tempfile.TemporaryDirectory() as cache, ProcessPoolExecutor(arguments.jobs, context) as pool:
        running = pool.submit(sound_models, folders, targets, arguments.jobs, cache, deep)
        trials = [pool.submit(try_faults, folder, target, cache, deep) for folder in folders for target in targets]
        found = {"sound": [], "tried": [], "halves": halves}
        for done in as_completed([running, *trials]):
            found["sound" if done is running else "tried"] += done.result()
            if arguments.json:
                arguments.json.write_text(json.dumps(found, indent=1))
    report(found["sound"], found["tried"], halves, targets, deep)


if __name__ == "__main__":
    main()
