"""`modeltests doctor`: which targets and plugins this machine has, and whether each works."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import mkdtemp

from modeltests.backends.registry import TARGETS, find_target, provider_of, short_name
from modeltests.backends.targets import FP16, Target
from modeltests.common.errors import MachineError, UserError
from modeltests.options.settings import Settings
from modeltests.reports.wording import describe
from modeltests.runner import machine, plugins
from modeltests.runner.doctor.selftest_report import TargetReport
from modeltests.worker.parent.pool import Pool
from modeltests.worker.tasks import Facts


@dataclass
class Doctor:
    """One examination of a machine, which says each finding as it is made."""

    pool: Pool
    settings: Settings
    say: Callable[[str], None]
    selftest_in: Path | None = None  # a scratch folder, if each target that works is to run the self-test
    reports: dict[str, TargetReport] = field(default_factory=dict)  # by target
    broken: bool = False  # whether a target that a run would use does not work
    failed: bool = False  # whether a self-test failed

    def examine(self) -> None:
        """Try the targets that the settings name, or else all that the build and its plugins have."""
        facts = machine.survey(self.pool, named := self.settings.targets)
        defaults = machine.default_targets(facts, machine.has_gpu(facts))
        self.say(f"Python {facts.python} at {self.pool.build.name}")
        self.say(f"ONNX Runtime {facts.onnxruntime} in {facts.location}\n")
        self._list_devices(facts)
        present = [target for target in TARGETS.values() if _has(facts, target)]
        present += map(find_target, facts.providers)
        for target in named or dict.fromkeys([*present, *defaults]):
            in_use = target in (named or defaults)
            if not self._works(target, facts, in_use=in_use) and in_use:
                self.broken = True
        if named:
            return
        if not facts.plugins:
            self._try_installed(facts)
        absent = [target for target in TARGETS.values() if not target.fp16 and target.name not in self.reports]
        if lacking := [short_name(target) for target in absent]:
            self.say(f"Not available: {', '.join(lacking)}")
        self.say(f"\nWith no -e, a run uses: {', '.join(target.name for target in defaults)}")

    def _list_devices(self, facts: Facts) -> None:
        for plugin in facts.plugins:
            devices = "".join(f"\n  {each.provider}, device {each.number}: {each.name}" for each in plugin.devices)
            self.say(f"--plugin {plugin.given} is {plugin.build}, and offers{devices}")

    def _try_installed(self, facts: Facts) -> None:
        """Try each installed plugin by itself. No run uses one unasked, so a broken one is only reported."""
        for source in plugins.installed(self.pool):
            try:
                with_it = replace(facts, plugins=[plugins.load(self.pool, source)])
                self._list_devices(with_it)
                for target in _offered(with_it):
                    self.pool.retire_idle()  # they have the built-in provider, or another plugin's
                    self._works(target, with_it, in_use=False)
            except UserError as error:
                self.say(str(error))

    def _works(self, target: Target, facts: Facts, *, in_use: bool) -> bool:
        """Try a target, and say whether it loads and runs. `in_use` says that a run with these settings tests it."""
        in_fp32 = self.reports.get(find_target(target.name.removesuffix(FP16)).name)
        report = self.reports[target.name] = TargetReport()
        if target.fp16 and in_fp32 and in_fp32.problem:
            report.problem = f"{target.name} does not work here either."
            self.say(report.problem)
            return False
        try:
            setup = machine.set_up(self.pool, facts, target, self.settings)
            report.environment = setup.environment
            if setup.ran_matmul:
                tf32 = f", TF32 {'on' if setup.tf32 else 'off'}" if setup.provider.has_tf32 else ""
                self.say(f"{target.name} works: {describe(setup.environment)}{tf32}")
            else:
                self.say(f"{target.name} loads, but leaves a plain MatMul to the CPU")
            if self.selftest_in and (in_use or setup.ran_matmul):  # it has a cache of its own, which lacks the build
                own = [each.given for each in facts.plugins if each.registration == setup.plugin]
                same_build = replace(self.settings, python=self.pool.build.name, plugins=own)
                self._selftest(setup, same_build, self.selftest_in, report)
        except MachineError as error:
            report.problem = str(error)
            self.say(report.problem)
        return not report.problem

    def _selftest(self, setup: machine.Setup, settings: Settings, scratch: Path, report: TargetReport) -> None:
        from modeltests.runner.doctor.selftest import selftest  # imports onnx

        folder = Path(mkdtemp(dir=scratch), setup.target.name)
        for what, problem in selftest(setup, settings, folder, report.add_result):
            report.add_trial(what, problem)
            self.say(f"  FAILED  {what}: {problem}" if problem else f"  ok      {what}")
            self.failed |= bool(problem)


def _has(facts: Facts, target: Target) -> bool:
    if plugins.plugin_for(target, facts.plugins):
        return True
    return target.provider in (facts.providers if provider_of(target).uses_onnxruntime else facts.installed)


def _offered(facts: Facts) -> Iterator[Target]:
    for target in plugins.targets_of(facts.plugins):
        yield from provider_of(target).targets or [target]
