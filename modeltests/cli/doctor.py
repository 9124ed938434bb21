"""`modeltests doctor`."""

import argparse
from dataclasses import replace
from pathlib import Path

from modeltests.backends.registry import TARGETS
from modeltests.backends.targets import Target
from modeltests.cli import options
from modeltests.cli.options import Command, arg
from modeltests.common.errors import ExitCode, MachineError
from modeltests.common.text import printable
from modeltests.options.settings import FILES, Settings
from modeltests.reports.wording import describe
from modeltests.runner import machine
from modeltests.runner.processes.pool import open_pool
from modeltests.workflows.workspace import open_workspace


@Command(
    arg("--selftest", action="store_true", help="run each target that works, with planted faults"),
    shared=["targets", "python", FILES],
    epilog="Exits 3 if a default target, or one that -e names, does not work; 1 if a self-test fails.",
)
def doctor_command(arguments: argparse.Namespace) -> int:
    """Try each target, and print whether it works."""
    settings = options.settings(arguments)
    with open_workspace(settings) as stores, open_pool(settings, stores.scratch) as pool:
        facts = machine.survey(pool, settings.targets)
        defaults = machine.default_targets(facts, machine.has_gpu(facts))
        print(f"Python {facts.python} at {pool.launcher.name}")
        print(f"ONNX Runtime {facts.onnxruntime} in {facts.location}\n")
        required, broken, failed = settings.targets or defaults, False, False
        for target in settings.targets or dict.fromkeys([*TARGETS.values(), *defaults]):
            try:
                setup = machine.set_up(pool, facts, target, settings)
                tf32 = f", TF32 {'on' if setup.tf32 else 'off'}" if setup.provider.has_tf32 else ""
                print(f"{target.name} works: {describe(setup.environment)}{tf32}")
                if arguments.selftest:
                    same_build = replace(settings, python=pool.launcher.name)  # the self-test has a cache of its own
                    failed |= not _passes_selftest(target, same_build, stores.scratch / target.name)
            except MachineError as error:
                print(printable(str(error)))
                broken |= target in required
        if not settings.targets:
            print(f"\nWith no -e, a run uses: {', '.join(target.name for target in defaults)}")
    return ExitCode.MACHINE if broken else ExitCode.FAILED if failed else ExitCode.OK


def _passes_selftest(target: Target, settings: Settings, folder: Path) -> bool:
    from modeltests.workflows.run.selftest import selftest  # imports onnx

    passed = True
    for what, problem in selftest(target, settings, folder):
        print(printable(f"  FAILED  {what}: {problem}" if problem else f"  ok      {what}"))
        passed &= not problem
    return passed
