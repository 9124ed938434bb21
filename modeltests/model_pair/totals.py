"""What is kept of the samples as they pass: the tallies, and the few that are needed again."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor
from modeltests.common.errors import CaseError
from modeltests.model_pair.batch_runner import BatchOutputs
from modeltests.model_pair.metrics.counters import Distinct, DistinctWindows
from modeltests.model_pair.metrics.group import Scores
from modeltests.model_pair.metrics.scoring import Scorer
from modeltests.model_pair.metrics.tallies import OwnMean
from modeltests.model_pair.options import Compared, OwnMetrics, Values
from modeltests.model_pair.records import DifferingSample
from modeltests.model_pair.samples import batches
from modeltests.model_pair.samples.batches import Batch
from modeltests.results.tolerances import Tolerances
from modeltests.suites.data.npz import LABELS

_MOST_DIFFERING = 10


class Worst(NamedTuple):
    """One of the samples that differ most."""

    rank: tuple[bool, float]
    shown: DifferingSample
    inputs: Values
    tokens: tuple[Tensor, Tensor] | None  # as in `Scores`


class Totals:
    """The tallies of two models. Its memory is bounded, however many the samples are."""

    def __init__(
        self, first: BatchOutputs, required: Sequence[str], rules: Tolerances, own: OwnMetrics, kept: int = 0
    ) -> None:
        """Choose the metrics that suit the first batch. The first `kept` samples stay in memory."""
        samples, base, _ = next(_stacks(first, singly=True)).parts
        self.scorer, self.own = Scorer(base, samples.get(LABELS), required, rules, windows=first.windows), own
        self._own_tallies = {name: OwnMean() for name in own.names}
        self.tallies = self.scorer.tallies | self._own_tallies
        self.count, self.ruined, self.unusable = 0, 0, 0
        self.squared_errors = 0.0  # the sum over the samples, of their relative errors
        self.first_ruined, self.first_unusable = "", ""
        self.inputs = DistinctWindows() if first.windows else Distinct()
        self.answers = Distinct()  # the base's
        self.worst: list[Worst] = []
        self.first_samples: list[Values] = []
        self._kept = kept

    def add(self, batch: BatchOutputs) -> None:
        """Count a batch."""
        wanted = range(min(len(batch.names), self._kept - len(self.first_samples)))
        self.first_samples += [_copy(batch.samples, index) for index in wanted]
        for index in range(len(batch.names)):
            self.inputs.add(value for name, value in batches.sample(batch.samples, index).items() if name != LABELS)
            if self.answers.count < 2:
                self.answers.add(batches.sample(batch.base, index).values())
        compared: list[Compared] = []
        for names, (samples, base, new) in _stacks(batch):
            try:
                scores = self.scorer.add(base, new, samples.get(LABELS))
            except CaseError as error:
                raise CaseError(f"in {batches.span(names)}, {error}") from None
            self._count(names, scores)
            self._keep_worst(names, samples, scores)
            if self._own_tallies:
                for index in map(int, np.flatnonzero(scores.usable & scores.sound)):
                    compared.append((names[index], _copy(base, index), _copy(new, index), _copy(samples, index)))
        if compared:
            for tally, values in zip(self._own_tallies.values(), self.own.score(compared), strict=False):
                tally.add(np.array(values))

    def _count(self, names: list[str], scores: Scores) -> None:
        self.count, self.ruined = self.count + len(names), self.ruined + len(scores.ruined)
        self.squared_errors += float(np.square(scores.errors[scores.usable]).sum())
        if scores.ruined and not self.first_ruined:
            self.first_ruined = f"{names[min(scores.ruined)]}, {scores.ruined[min(scores.ruined)]}"
        if (unusable := np.flatnonzero(~scores.usable)).size:
            self.unusable += len(unusable)
            self.first_unusable = self.first_unusable or names[unusable[0]]

    def _keep_worst(self, names: list[str], samples: Batch, scores: Scores) -> None:
        """Keep those whose answer changed, and then those with the largest error."""
        words, changed = scores.changed | scores.ruined, np.zeros(len(names), bool)
        changed[list(words)] = True
        floor = self.worst[-1].rank if len(self.worst) == _MOST_DIFFERING else (False, 0.0)
        for index in map(int, np.lexsort((-scores.errors, ~changed))[:_MOST_DIFFERING]):
            if (rank := (bool(changed[index]), float(scores.errors[index]))) > floor:
                tokens = scores.tokens.get(index)
                shown = DifferingSample(names[index], rank[1], words.get(index, _change(*tokens) if tokens else ""))
                self.worst.append(Worst(rank, shown, _copy(samples, index), tokens))
        self.worst = sorted(self.worst, key=lambda each: each.rank, reverse=True)[:_MOST_DIFFERING]


def _change(changed: Tensor, divergence: Tensor) -> str:
    return f"{changed.sum()} of {len(changed)} predictions differ, and the KL divergence is {divergence.mean():.3g}"


class _Stack(NamedTuple):
    names: list[str]
    parts: Sequence[Batch]  # the samples, the base's outputs and the candidate's


def _stacks(batch: BatchOutputs, *, singly: bool = False) -> Iterator[_Stack]:
    """Yield a batch whole if its outputs and labels each have one shape, and otherwise a sample at a time."""
    parts = (batch.samples, batch.base, batch.new)
    scored = (batch.samples.get(LABELS), *batch.base.values(), *batch.new.values())
    if not (singly or any(isinstance(values, list) for values in scored)):
        yield _Stack(batch.names, parts)
        return
    for index, name in enumerate(batch.names):
        yield _Stack([name], [{key: each[None] for key, each in batches.sample(part, index).items()} for part in parts])


def _copy(batch: Batch, index: int) -> Values:
    """Copy one sample, since a view would keep its whole batch in memory."""
    return {name: value.copy() for name, value in batches.sample(batch, index).items()}
