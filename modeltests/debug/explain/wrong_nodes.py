"""The check of each node that --deep makes, for faults too small for the search's own measure."""

from collections.abc import Callable
from dataclasses import replace

from modeltests.accuracy.comparing.outputs import Values
from modeltests.accuracy.nodes.checker import NodeChecker
from modeltests.backends.session import SessionRequest
from modeltests.debug.explain.tasks import Explain
from modeltests.results.records import WrongNode
from modeltests.suites.data.data_sets import DataSet
from modeltests.worker.tasks import BUDGET_S, Progress


class WrongNodes:
    """Checks the model that a run would load, once for each data set that it is asked about."""

    def __init__(self, task: Explain, progress: Progress) -> None:
        self._task, self._progress = task, progress
        self._checker: NodeChecker | None = None
        self.is_hidden = False  # whether the wrong node is right when it is alone
        self._found: dict[str, dict[str, WrongNode]] = {}

    def wrong_on(self, data: DataSet) -> dict[str, WrongNode]:
        """Return the wrong nodes by their tensors, in the graph's order. There are none if the check does not apply."""
        if not self._task.arithmetic:
            return {}
        if data.name not in self._found:
            self._progress(f"checking each node on {data.name}")
            self._checker = checker = self._checker or NodeChecker(self._as_run(), self._task.arithmetic, BUDGET_S)
            wrong = (finding for finding in checker.findings(data.inputs()) if finding.message)
            self._found[data.name] = {finding.tensor: checker.wrong_node(data.name, finding) for finding in wrong}
        return self._found[data.name]

    def hidden_fault(self, data: DataSet, changed: Callable[[Values], str | None]) -> bool:
        """Look for a fault that exposing tensors cures, on a data set that has not been checked yet.

        `changed` takes the outputs of the exposed model, and names one that is unlike the ordinary run's.
        """
        if self.wrong_on(data) or not (checker := self._checker) or not checker.is_repeatable:
            return False
        if output := changed(checker.outputs):
            finding = checker.hidden_fault(data.inputs(), output)
            self._found[data.name], self.is_hidden = {finding.tensor: checker.wrong_node(data.name, finding)}, True
        return self.is_hidden

    def _as_run(self) -> SessionRequest:
        session, conversion = self._task.session, self._task.conversion
        return replace(session, model=conversion.model) if conversion else session
