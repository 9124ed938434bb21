"""Judge two streaming models with their state carried. A sample alone shows no error that grows from call to call."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from itertools import chain

from modeltests.common.activity import doing
from modeltests.model_pair.batch_runner import BatchRunner
from modeltests.model_pair.models import NEW, Side, claim
from modeltests.model_pair.options import OwnMetrics, Values
from modeltests.model_pair.records import ModelQualification
from modeltests.model_pair.repair.samples import Replay
from modeltests.model_pair.totals import Totals

CALLS = 128
_OF_ONE_SIDE = ("accuracy", "base_accuracy")  # a sample's label need not hold after other samples


def judge(found: ModelQualification, sides: list[Side], samples: Sequence[Values], own: OwnMetrics) -> None:
    """Run these samples as one stream, and rule out a go if a requirement that held is then shown to fail."""
    held = [each for each in found.requirements if each.holds and not each.is_on_speed]
    relative = [each for each in held if each.metric not in (*_OF_ONE_SIDE, *own.names)]
    if not relative:
        if held:
            remedy = "Also require a metric that compares it with the base, such as cosine or top1_agreement"
            found.unchecked.append(f"the model has state, and no requirement can judge it over many calls. {remedy}")
        return
    totals = _carried(sides, samples, [each.metric for each in relative])
    how = f"when {sides[NEW].name} carries its state through the first {totals.count} samples"
    if totals.ruined:
        found.failures.append(f"{how}, it gives no usable answer: in {totals.first_ruined}")
    for requirement in relative:
        metric = totals.tallies[requirement.metric].metric()
        if requirement.shown_by(metric) is False:
            found.failures.append(f"{how}, {requirement} fails, with {metric.value:.4g}")


def _carried(sides: list[Side], samples: Sequence[Values], metrics: list[str]) -> Totals:
    source = Replay("", ((f"sample {number}", each) for number, each in enumerate(samples)))
    with (
        ExitStack() as stack,
        claim(sides),
        doing("carrying the state from sample to sample"),
        closing(BatchRunner(stack, sides, carries_state=True).run(source)) as answers,
    ):
        totals = Totals(first := next(answers), metrics, sides[NEW].pair.decision.tolerances, OwnMetrics())
        for batch in chain([first], answers):
            totals.add(batch)
    return totals
