"""How many real bugs of ONNX Runtime are caught from the model alone, with no test data and no hints.

    python -m benchmarks.real_bugs.score ENVIRONMENTS [--only CHECK...] [--group GROUP...] [-k NAME...]

Each release that bugs.toml names is installed into the folder ENVIRONMENTS. Each bug is first confirmed in plain ONNX
Runtime, and each group of bugs is scored apart. Polygraphy compares the runtime at full optimisation with itself at
none, on its own default inputs. A catch names the bug if its message has the optimiser that cures it, or a node at
fault.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx
import onnx.parser
import tomllib

HERE = Path(__file__).parent
BUGS = tomllib.loads((HERE / "bugs.toml").read_text())
GROUPS = list(dict.fromkeys(bug["group"] for bug in BUGS.values()))
CHECKS = ("default", "--deep", "Polygraphy")
FAILURES = ("mismatch", "error", "crash", "timeout")


def install(python, *packages):
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-compile", *packages], check=True
    )


def python_of(folder, release):
    python, ready = folder / release / "bin/python", folder / release / "ready"
    if not ready.exists():
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / release], check=True)
        install(python, f"onnxruntime=={release}", "onnx", "numpy<2" if release < "1.19" else "numpy")
        ready.touch()
    return python


def passes(*command):
    return subprocess.run(command, capture_output=True).returncode == 0


def by_modeltests(python, suite, names, *flags):
    """Each model's message, which is empty unless it failed: a model that is left unchecked is no catch."""
    command = [sys.executable, "-m", "modeltests", "run", suite, "--python", python, "-e", "cpu", "--mode", "validate"]
    passes(*command, *(f"-k{name}" for name in names), "--no-config", "-o", output := suite.with_name("result"), *flags)
    results = json.loads((output / "results.json").read_text())["results"]
    return {each["case"]: each["message"] if each["status"] in FAILURES else "" for each in results}


def by_polygraphy(python, suite, names):
    def run(name, level, *flags):
        tool = [python, python.with_name("polygraphy"), "run", suite / f"{name}.onnx", "--onnxrt"]
        return passes(*tool, "--graph-optimization-level", level, *flags)

    if not python.with_name("polygraphy").exists():
        install(python, "polygraphy")
    saved = suite.with_name("outputs.json")
    return {
        name: ""
        if run(name, "ORT_DISABLE_ALL", "--save-outputs", saved)
        and run(name, "ORT_ENABLE_ALL", "--load-outputs", saved)
        else "failed"
        for name in names
    }


def names_it(bug, message):
    optimisers = bug.get("optimiser", [])
    if named := re.search(r"disabled_optimizers=(\[.*?\])", message):
        cures = [[each] for each in ([optimisers] if isinstance(optimisers, str) else optimisers)]
        return sorted(json.loads(named[1])) in [*cures, sorted(bug.get("optimisers_together", []))]
    return any(f"'{node}'" in message for node in bug["nodes"])


def report(check, bugs, said):
    caught = {name: text for name, bug in bugs.items() if (text := said[check, name, bug["has_it"]])}
    alarms = {name: text for name, bug in bugs.items() if (text := said.get((check, name, bug.get("fixed_in"))))}
    unnamed = {name: text for name, text in caught.items() if not names_it(bugs[name], text)}
    print(f"  {check}: catches {len(caught)} of {len(bugs)}, and names {len(caught) - len(unnamed)} of those")
    print(f"    misses: {', '.join(name for name in bugs if name not in caught) or 'none'}")
    print(f"    alarms in a release with the fix: {', '.join(alarms) or 'none'}")
    if check != "Polygraphy":
        for name, text in (unnamed | alarms).items():
            print(f"      {name}: {text[:400]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environments", type=Path)
    parser.add_argument("--only", action="append", choices=CHECKS)
    parser.add_argument("--group", nargs="+", action="extend", choices=GROUPS)
    parser.add_argument("-k", nargs="+", default=list(BUGS), choices=BUGS, metavar="NAME")
    arguments = parser.parse_args()
    bugs = {name: BUGS[name] for name in arguments.k if BUGS[name]["group"] in (arguments.group or GROUPS)}
    if not bugs:
        parser.error("no bug that -k names is in a group that --group names")
    checks, said = arguments.only or CHECKS, {}
    with tempfile.TemporaryDirectory() as folder:
        (suite := Path(folder, "bugs")).mkdir()
        for name in bugs:
            onnx.save(onnx.parser.parse_model((HERE / f"{name}.onnxtxt").read_text()), suite / f"{name}.onnx")
        for release in sorted({bug[key] for bug in bugs.values() for key in ("has_it", "fixed_in") if key in bug}):
            python = python_of(arguments.environments.absolute(), release)
            names = [name for name, bug in bugs.items() if release in (bug["has_it"], bug.get("fixed_in"))]
            for name in names:
                is_right = passes(python, HERE / "confirm.py", suite / f"{name}.onnx", name)
                assert is_right == (release != bugs[name]["has_it"]), f"{name} is not as listed in {release}"
            for check in checks:
                flags = ["--deep"] if check == "--deep" else []
                found = (
                    by_polygraphy(python, suite, names)
                    if check == "Polygraphy"
                    else by_modeltests(python, suite, names, *flags)
                )
                said |= {(check, name, release): message for name, message in found.items()}
    for group in GROUPS:
        if members := {name: bug for name, bug in bugs.items() if bug["group"] == group}:
            print(f"The {group} bugs")
            for check in checks:
                report(check, members, said)


if __name__ == "__main__":
    main()
