"""Put the independent answer in place of the CPU provider's. It is cached, so that a nightly job pays once."""

import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from modeltests.backends.failures import TaskFailed
from modeltests.backends.provider import HOST
from modeltests.backends.registry import TARGETS
from modeltests.backends.session import SessionRequest
from modeltests.common.cache import Cache
from modeltests.common.codec import decode, digest, from_strict_json, to_strict_json
from modeltests.common.files import sha256
from modeltests.results.calibration import Arithmetic
from modeltests.results.records import Covered, NodeCheck
from modeltests.runner.fingerprints import our_code
from modeltests.runner.plan import Pair
from modeltests.suites.compiled import form_of
from modeltests.worker.parent.pool import Pool
from modeltests.worker.parent.retries import Retries
from modeltests.worker.tasks import BUDGET_S, Check, CheckNodes, Evaluate, FindDisputes, Reference, Reply, Task

CACHE_KIND = "answers"
_COVERED = "covered.json"
_LARGE_BYTES = 1 << 20  # the cache is trimmed after the first entry, and after each of this size
_stored = count()


@dataclass(frozen=True)
class IndependentAnswer:
    """The making of one case's independent answer, in a scratch folder."""

    pool: Pool
    cache: Path | None
    pair: Pair
    folder: Path
    timeout_s: float
    log: list[str]

    def in_place_of(self, cpu: Reference) -> Reference:
        """Overwrite the outputs of a reference that the CPU provider made. It stays as it is if no node is covered."""
        if form_of(self.pair.case.plain_model):
            return cpu
        (answers := self.folder / ".independent").mkdir()
        try:
            covered, nodes = self._settled(cpu, answers)
        except TaskFailed as failure:
            return replace(cpu, warnings=[*cpu.warnings, f"it has no independent answer: {failure}"])
        if not (covered.nodes or covered.is_whole):
            return replace(cpu, covered=covered)
        for number, data in enumerate(cpu.data_sets):
            for path in (answers / str(number)).glob("*"):
                path.replace(data / path.name)
        return replace(cpu, source="independent", covered=covered, wrong_on_cpu=nodes)

    def _settled(self, cpu: Reference, answers: Path) -> tuple[Covered, NodeCheck | None]:
        """Fill `answers` with the outputs that stand. Return their coverage, and the CPU provider's wrong nodes."""
        model, (for_all, for_this_build) = self.pair.case.plain_model, self._keys(cpu)
        covered = self._cached(for_this_build, answers) or self._cached(for_all, answers)
        if not covered:
            covered = self._call(Evaluate(model, cpu.data_sets, answers, self._budget_s))
            self._store(for_all if covered.is_whole else for_this_build, answers, covered)
        disputed = self._call(FindDisputes(model, cpu.data_sets, answers, self.pair.decision.tolerances))
        if not disputed:
            return covered, None
        nodes = self._check_nodes(replace(cpu, data_sets=tuple(disputed)))
        if nodes.wrong or not (nodes.checked or nodes.unjudged):
            return covered, nodes if nodes.wrong else None
        for data in disputed:  # rounding has grown, or the specification has another reading
            shutil.rmtree(answers / str(cpu.data_sets.index(data)))
        if nodes.problem or nodes.second_opinions < nodes.checked:
            problem = nodes.problem or "the CPU provider gives another answer, and not each node could be told right"
            total = nodes.checked + nodes.unjudged
            nodes_left = total - nodes.second_opinions > covered.total - covered.nodes
            data_sets_left = bool(nodes.problem) and not nodes.unjudged  # for lack of time
            unexplained = nodes_left or data_sets_left
            covered = Covered(nodes.second_opinions, total, covered.left, problem, unexplained)
        if not covered.unexplained:  # the next run may have the time to explain it
            self._store(for_this_build, answers, covered)
        return covered, None

    @property
    def _budget_s(self) -> float:
        return min(BUDGET_S, self.timeout_s / 4)

    def _check_nodes(self, cpu: Reference) -> NodeCheck:
        """Check each node of the CPU provider on its own inputs, and that they add up to its outputs."""
        request = SessionRequest(self.pair.case.plain_model, TARGETS["cpu"], self.folder, optimisation="disable")
        check = Check(cpu, self.pair.decision.tolerances)
        try:
            return self._call(CheckNodes(request, check, Arithmetic(), self.timeout_s / 2))
        except TaskFailed as failure:
            self.log.append(f"\nthe nodes of the CPU provider could not be checked: {failure}\n")
            return NodeCheck()

    def _call(self, task: Task[Reply]) -> Reply:
        retries = Retries(self.pool, self.log)
        return retries.make(lambda worker: worker.call(task, self.folder, self.timeout_s), TARGETS["cpu"], HOST)

    def _keys(self, cpu: Reference) -> tuple[str, str]:
        """Hash what an answer depends on: if it is wholly independent, and if the CPU provider had a part in it.

        The CPU provider's outputs stand for its build, so builds that give the same ones share the second key too.
        """
        case = self.pair.case.original_case or self.pair.case
        inputs, outputs = (
            [[(path.name, sha256(path)) for path in sorted(data.glob(pattern))] for data in cpu.data_sets]
            for pattern in ("input*", "output*")
        )
        for_all = digest([[sha256(path) for path in (case.model, *case.weight_files())], inputs, our_code()])[:32]
        return for_all, digest([for_all, outputs, self.timeout_s])[:32]

    def _cached(self, key: str, answers: Path) -> Covered | None:
        with suppress(OSError, ValueError), Cache(self.cache) as cache:
            if (cache.root / CACHE_KIND / key).exists():
                entry = cache.hold(CACHE_KIND, key)
                covered = decode(Covered, from_strict_json((entry / _COVERED).read_bytes()))
                shutil.copytree(entry, answers, copy_function=shutil.copyfile, dirs_exist_ok=True)
                return covered
        return None

    def _store(self, key: str, answers: Path, covered: Covered) -> None:
        with suppress(OSError), Cache(self.cache) as cache:
            (answers / _COVERED).write_text(to_strict_json(covered), "utf-8")
            (entry := cache.hold(CACHE_KIND, key)).parent.mkdir(exist_ok=True)
            with TemporaryDirectory(dir=entry.parent) as unfinished:
                copy = shutil.copytree(answers, Path(unfinished, key), copy_function=shutil.copyfile)
                with suppress(FileNotFoundError):  # in one step, so that no other run reads a part of it
                    entry.rename(Path(unfinished, "replaced"))
                copy.rename(entry)
            cache.release(CACHE_KIND, key)
            if not next(_stored) or sum(path.stat().st_size for path in answers.glob("*/*")) > _LARGE_BYTES:
                cache.trim()
