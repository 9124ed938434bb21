"""`modeltests doctor`."""

import argparse

from modeltests.backends.targets import TARGETS
from modeltests.cli import options
from modeltests.common.errors import ExitCode, MachineError
from modeltests.common.text import printable
from modeltests.reports.console import describe
from modeltests.runner import machine
from modeltests.runner.pool import open_pool
from modeltests.workflows.workspace import open_stores


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exits 3 if a target that -e names, or that a run would pick by default, does not work."
    options.add_targets(parser)
    options.add_python(parser)
    options.add_stores(parser, downloads=False)


def main(arguments: argparse.Namespace) -> int:
    settings = options.settings(arguments)
    with open_stores(settings) as stores, open_pool(settings.python, stores.scratch) as pool:
        facts = machine.survey(pool, settings.targets)
        defaults = machine.default_targets(facts, machine.has_gpu(facts))
        print(f"Python {facts.python} at {pool.python}")
        print(f"ONNX Runtime {facts.onnxruntime} in {facts.location}\n")
        required, broken = settings.targets or defaults, False
        for target in settings.targets or dict.fromkeys([*TARGETS.values(), *defaults]):
            try:
                setup = machine.set_up(pool, facts, target)
                tf32 = f", TF32 {'on' if setup.tf32 else 'off'}" if target.uses_cuda else ""
                print(f"{target.name} works: {describe(setup.environment)}{tf32}")
            except MachineError as error:
                print(printable(str(error)))
                broken = broken or target in required
        if not settings.targets:
            print(f"\nWith no -e, a run uses: {', '.join(target.name for target in defaults)}")
    return ExitCode.MACHINE if broken else ExitCode.OK
