"""Every task names a handler that exists, and that the contract on a worker's imports covers."""

from pkgutil import resolve_name

import tomllib

from modeltests.worker.tasks import Task
from tests.support.command import ROOT


def test_every_handler_exists_and_is_held_to_what_a_worker_has():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    (held,) = [each["source_modules"] for each in contracts if each["name"].startswith("A worker needs")]
    names = [".".join(path.relative_to(ROOT).with_suffix("").parts) for path in ROOT.glob("modeltests/**/tasks.py")]
    members = [each for name in names for each in vars(resolve_name(name)).values()]
    tasks = [each for each in members if isinstance(each, type) and issubclass(each, Task) and each is not Task]
    assert tasks
    for task in tasks:
        module = task.handler.partition(":")[0]
        assert callable(resolve_name(task.handler))
        assert any(module == name or module.startswith(f"{name}.") for name in held), module
