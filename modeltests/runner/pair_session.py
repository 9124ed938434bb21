"""Run tasks on a pair, which is a case on a target. Every command that does so goes through `PairSession`."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from modeltests.backends.failures import TaskFailed
from modeltests.backends.registry import PROVIDERS
from modeltests.backends.session import SessionRequest
from modeltests.options.settings import Settings
from modeltests.results.calibration import Calibration, Conversion
from modeltests.runner.calibrations import Calibrations, is_needed
from modeltests.runner.plan import Pair
from modeltests.runner.steps.references import References
from modeltests.worker.parent.pool import Need, Pool
from modeltests.worker.tasks import Check, ConvertToFp16, Keep, Reference, Reply, RequireFp16, Task

_GRAPH_OPTIONS = {key for provider in PROVIDERS.values() for key in provider.graph_options}  # a timing mode sets them


class Call(Protocol):
    """Has one worker do a task."""

    def __call__(self, task: Task[Reply]) -> Reply:
        """Return its reply."""


class PairSession:
    """One pair with the workers of one build, and a scratch folder. Whatever runs a task may raise TaskFailed."""

    def __init__(self, pool: Pool, pair: Pair, settings: Settings, folder: Path) -> None:
        self.pool, self.pair, self.settings, self.folder = pool, pair, settings, folder
        self.timeout_s = pair.decision.timeout or settings.timeout_s
        self.log: list[str] = []  # what its workers printed
        self.warnings: list[str] = []  # about the conversion of its model
        self._has_seen_fp16 = False  # in the model that its list gives for that

    def plain_request(self) -> SessionRequest:
        """Describe a session on the model as it is stored."""
        pair = self.pair
        return SessionRequest(
            (pair.fp16_case or pair.case).model,
            pair.setup.target,
            self.folder,
            {key: value for key, value in pair.options.items() if key not in _GRAPH_OPTIONS},
            pair.optimisation,
            allow_tf32=self.settings.tf32 is not False,
            plugin=pair.setup.plugin,
            session_settings=pair.session_settings,
        )

    def request(self, data_sets: Sequence[Path] | None = None) -> SessionRequest:
        """Describe the session that a run would open, on the model that `convert` gives if the target needs one."""
        request, conversion = self.plain_request(), self.convert(data_sets)
        return replace(request, model=conversion.model) if conversion else request

    def convert(self, data_sets: Sequence[Path] | None = None) -> Conversion | None:
        """Convert the model to FP16 once, if the target needs that, so that it suits these inputs or a run's own."""
        pair = self.pair
        if pair.fp16_case and not self._has_seen_fp16:
            self.warnings = self.warnings + self.call_on_cpu(RequireFp16(pair.fp16_case.model))
            self._has_seen_fp16 = True
        if pair.needs_fp16_model and not pair.fp16_case and not pair.conversion:
            with ExitStack() as stack:
                if data_sets is None:
                    data_sets = stack.enter_context(self.reference()).data_sets
                made = self._converted(tuple(data_sets))
            self.pair, self.warnings = replace(pair, conversion=made), self.warnings + made.warnings
        return self.pair.conversion

    def _converted(self, data_sets: tuple[Path, ...]) -> Conversion:
        model = self.pair.case.model
        task = ConvertToFp16(model, self.folder / f"{model.stem}-fp16.onnx", data_sets)
        try:
            return self.call_on_cpu(task)
        except TaskFailed as failure:  # a fault or a gap of the CPU provider is not the target's
            if failure.starved or not data_sets:
                raise
            made = self.call_on_cpu(replace(task, data_sets=()))
            warning = f"the CPU could not run it to see which nodes would overflow in FP16: {failure}"
            return replace(made, warnings=[warning, *made.warnings])

    @contextmanager
    def reference(self) -> Iterator[Reference]:
        """Yield the right answers: the stored ones, or else independent ones, which last for the block."""
        with References(self.pool, self.settings.cache) as references:
            yield references.get(self.pair, self.timeout_s, self.log)

    def calibration(self, reference: Reference) -> Calibration:
        """Return the pair's calibration, making it if need be. It has a `problem` if that could not be done."""
        self.convert(reference.data_sets)
        return Calibrations(self.pool, self.settings.cache).get(self.pair, reference, self.timeout_s, self.log)

    def plain_check(self, reference: Reference, keep: Keep | None = None) -> Check:
        """Say what the outputs are checked against, with no calibration."""
        pair = self.pair
        role = pair.calibration_role(stored=reference.source == "stored")
        return Check(
            reference,
            pair.decision.tolerances,
            pair.casts_floats,
            keep,
            role=role,
            model=pair.case.plain_model,
            timed=pair.data_set_place,
        )

    def check(self, reference: Reference) -> Check:
        """Return the check that a run would make, with the calibration that it needs or that an earlier one left."""
        self.convert(reference.data_sets)
        check = self.plain_check(reference)
        if is_needed(self.pair, check):
            return replace(check, calibration=self.calibration(reference))
        return replace(check, calibration=Calibrations(self.pool, self.settings.cache).cached(self.pair, reference))

    def claim(self) -> AbstractContextManager[object]:
        """Claim the device for work, alone if that builds engines. Inside the caller's own claim, it does nothing."""
        lock, setup = self.pool.lock, self.pair.setup
        if lock.is_held():
            return nullcontext()
        return lock.alone(setup.device) if setup.provider.compiles else lock.shared(setup.device)

    def call(self, task: Task[Reply], need: Need = Need.ANY) -> Reply:
        """Run a task on the pair's target."""
        with self.claim():
            return self.pool.call(task, self.folder, self.timeout_s, self.log, self.pair.setup.target, need)

    def call_on_cpu(self, task: Task[Reply]) -> Reply:
        """Run a task that needs no device."""
        with nullcontext() if self.pool.lock.is_held() else self.pool.lock.shared():
            return self.pool.call(task, self.folder, self.timeout_s, self.log)

    @contextmanager
    def own_worker(self, request: SessionRequest, need: Need) -> Iterator[Call]:
        """Lend one worker, which keeps its session from task to task. The caller claims the device."""
        with self.pool.worker(request.target, need, self.pair.setup.provider.variables(request)) as worker:
            yield lambda task: worker.call(task, self.folder, self.timeout_s)


@contextmanager
def open_pair_session(pool: Pool, pair: Pair, settings: Settings) -> Iterator[PairSession]:
    """Open a session whose folder is deleted after the block."""
    with pool.folder() as folder:
        yield PairSession(pool, pair, settings, folder)
