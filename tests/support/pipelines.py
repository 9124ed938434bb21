"""As much of Azure Pipelines as it takes to run our jobs' script steps in order, and to pass artifacts between them."""

import re
import shutil
import subprocess
from fnmatch import fnmatch
from pathlib import Path

import yaml

from tests.support.command import ROOT

SECRETS = ("HF_TOKEN", "DASHBOARD_MYSQL_ORT_PASSWORD")  # a script gets one only through its `env`
_FUNCTIONS = {
    "eq": lambda a, b: a == b,
    "gt": lambda a, b: a > b,
    "length": len,
    "replace": str.replace,
    "join": lambda separator, items: separator.join(items),
}


def _value(expression, known):
    return eval(re.sub(r"parameters\.(\w+)", r"parameters['\1']", expression), {**_FUNCTIONS, **known})


def _expanded(node, known):
    if isinstance(node, str):
        return re.sub(r"\$\{\{ (.+?) \}\}", lambda found: str(_value(found[1], known)), node)
    if isinstance(node, dict):
        ruled = [key for key in node if key.startswith("${{")]
        plain = {_expanded(key, known): _expanded(value, known) for key, value in node.items() if key not in ruled}
        chosen = (_expanded(node[key], own) for key in ruled for own in _passes(key, known))
        return plain | {key: value for part in chosen for key, value in part.items()}
    if not isinstance(node, list):
        return node
    items = []
    for item in node:
        key = next(iter(item)) if isinstance(item, dict) else ""
        if key.startswith("${{"):
            items += [inner for own in _passes(key, known) for inner in _expanded(item[key], own)]
        elif key == "template":
            given = item.get("parameters", {}).items()
            given = {name: _value(text.strip("${} "), known) if "${{" in text else text for name, text in given}
            (part,) = load(known["folder"] / item[key], given).values()
            items += part
        else:
            items.append(_expanded(item, known))
    return items


def _passes(key, known):
    if loop := re.fullmatch(r"\$\{\{ each (\w+) in (.+) \}\}", key):
        return [known | {loop[1]: item} for item in _value(loop[2], known)]
    return [known] if _value(re.fullmatch(r"\$\{\{ if (.+) \}\}", key)[1], known) else []


def load(name, parameters):
    pipeline = yaml.safe_load((ROOT / name).read_text())
    defaults = {each["name"]: each.get("default") for each in pipeline.pop("parameters", [])}
    assert parameters.keys() <= defaults.keys()
    return _expanded(pipeline, {"parameters": defaults | parameters, "folder": Path(name).parent})


def run_azure(parameters, variables, environment, *, earlier=None, lost=(), attempt=1, checkout=ROOT):
    """Each script step that ran, by name, with its exit code and output. An earlier job's start with its name.

    `earlier` is the last run's artifact. The jobs in `lost` never start.
    """
    pipeline, ran, done = load("azure-pipelines.yml", parameters), {}, set()
    staging = Path(variables["Build.ArtifactStagingDirectory"])
    for job in pipeline["jobs"]:
        assert job.get("dependsOn") in (None, *done)
        done.add(job["job"])
        is_last = job is pipeline["jobs"][-1]
        for name, own in job.get("strategy", {}).get("matrix", {job["job"]: {}}).items():
            if name not in lost:
                own |= {
                    "System.JobAttempt": str(attempt),
                    "Pipeline.Workspace": str(staging.with_name(f"workspace {name}")),
                }
                own |= {} if is_last else {"Build.ArtifactStagingDirectory": str(staging.with_name(name))}
                agent = _Agent(variables | own, environment, staging.with_name("artifacts"), earlier, checkout)
                for place in ("Build.ArtifactStagingDirectory", "Pipeline.Workspace"):
                    shutil.rmtree(agent.variables[place], ignore_errors=True)
                agent.variables |= {name: agent.filled(text) for name, text in pipeline["variables"].items()}
                ran |= {f"{'' if is_last else f'{name}: '}{step}": end for step, end in agent.run(job).items()}
    return ran


class _Agent:
    def __init__(self, variables, environment, artifacts, earlier, checkout):
        self.checkout = checkout
        self.variables, self.environment, self.artifacts, self.earlier = variables, environment, artifacts, earlier

    def filled(self, text):
        return re.sub(r"\$\(([\w.]+)\)", lambda found: self.variables.get(found[1], found[0]), text)

    def run(self, job):
        ran = {}
        for step in job["steps"]:
            condition = step.get("condition", "succeeded()")
            if wanted := re.fullmatch(r"and\(succeededOrFailed\(\), eq\(variables\['(\w+)'\], 'true'\)\)", condition):
                due = self.variables.get(wanted[1]) == "true"
            else:
                due = condition in ("always()", "succeededOrFailed()") or not any(
                    end.returncode for end in ran.values()
                )
            if due and "bash" in step:
                ran[step["displayName"]] = self._script(step)
            elif due and "PipelineArtifact" in step.get("task", ""):
                self._artifact(step["task"], {name: self.filled(str(text)) for name, text in step["inputs"].items()})
        return ran

    def _script(self, step):
        plain = {name: value for name, value in self.variables.items() if name not in SECRETS}
        env = self.environment | {name.upper().replace(".", "_"): value for name, value in plain.items()}
        env |= {name: self.filled(text) for name, text in step.get("env", {}).items()}
        script = self.filled(step["bash"])
        end = subprocess.run(["bash", "-c", script], cwd=self.checkout, env=env, capture_output=True, text=True)
        self.variables |= dict(re.findall(r"^##vso\[task.setvariable variable=(\w+)\](.*)$", end.stdout, re.MULTILINE))
        return end

    def _artifact(self, task, inputs):
        place = Path(inputs["targetPath"])
        if task.startswith("Publish"):
            copies = {place: self.artifacts / inputs["artifact"]}
            assert not copies[place].exists(), f"the artifact {inputs['artifact']} cannot be replaced"
        elif inputs.get("buildType") == "specific":
            copies = {self.earlier: place} if self.earlier else {}
        else:
            patterns = [line.partition("/")[0] for line in inputs["itemPattern"].split()]
            copies = {
                path: place / path.name
                for path in self.artifacts.iterdir()
                if any(fnmatch(path.name, glob) for glob in patterns)
            }
        for source, destination in copies.items():
            if source.exists():
                shutil.copytree(source, destination, dirs_exist_ok=True)
