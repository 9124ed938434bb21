"""As much of a CI agent as it takes to run a job's script steps in order."""

import re
import subprocess

import yaml

from tests.support.command import ROOT


def run_azure(parameters, variables, environment):
    """Each script step that ran, by name, with its exit code and output. Azure's own tasks are left out."""
    pipeline = yaml.safe_load((ROOT / "azure-pipelines.yml").read_text())
    (job,) = pipeline["jobs"]
    known = {
        f"parameters.{each['name']}": parameters.get(each["name"], each["default"]) for each in pipeline["parameters"]
    }

    def filled(text, **loop):
        text = re.sub(r"\$\{\{ (\S+) \}\}", lambda found: (known | loop)[found[1]], text)
        return re.sub(r"\$\(([\w.]+)\)", lambda found: variables.get(found[1], found[0]), text)

    steps = []
    for step in job["steps"]:
        if loop := re.fullmatch(r"\$\{\{ each (\w+) in (\S+) \}\}", key := next(iter(step))):
            steps += [(inner, {loop[1]: item}) for item in known[loop[2]] for inner in step[key]]
        else:
            steps.append((step, {}))
    variables = variables | {name: filled(text) for name, text in (pipeline["variables"] | job["variables"]).items()}
    ran = {}
    for step, loop in steps:
        conditions = {
            "succeeded()": not any(done.returncode for done in ran.values()),
            "always()": True,
            **{
                f"and(succeededOrFailed(), eq(variables['{name}'], 'true'))": variables.get(name) == "true"
                for name in ("MACHINE_WORKS", "POSTED")
            },
        }
        if "bash" in step and conditions[step.get("condition", "succeeded()")]:
            env = environment | {name.upper().replace(".", "_"): value for name, value in variables.items()}
            env |= {name: filled(text, **loop) for name, text in step.get("env", {}).items()}
            done = subprocess.run(
                ["bash", "-c", filled(step["bash"])], cwd=ROOT, env=env, capture_output=True, text=True
            )
            variables |= dict(re.findall(r"^##vso\[task.setvariable variable=(\w+)\](.*)$", done.stdout, re.MULTILINE))
            ran[filled(step["displayName"], **loop)] = done
    return ran
