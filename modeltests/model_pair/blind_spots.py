"""Say what the requirements did not judge, although they hold. Each reason rules out a go, and gives its remedy."""

from collections.abc import Iterator, Sequence

from modeltests.common.text import counted
from modeltests.model_pair.metrics.intervals import of_share
from modeltests.model_pair.metrics.requirements import METRICS, TOP_K, limits_of
from modeltests.model_pair.metrics.scoring import Scorer
from modeltests.model_pair.records import Requirement
from modeltests.model_pair.totals import Totals


def reasons(required: Sequence[Requirement], totals: Totals, subject: str = "model") -> list[str]:
    """List the reasons, for requirements that have been decided. `subject` is what the two sides differ in."""
    held = [each for each in required if each.holds and not each.is_on_speed]
    about_the_samples = _too_alike(held, totals) or list(_met_by_guessing(held, totals.scorer))
    return about_the_samples + list(_uncovered(required, totals, subject))


def what_few_show(required: Sequence[Requirement], totals: Totals, subject: str) -> list[str]:
    """Say what it proves that no output differed, if the samples are too few to decide a requirement."""
    wants_more = any(each.needed for each in required if not each.is_on_speed)
    if not wants_more or totals.unusable or totals.scorer.differing():
        return []
    count = totals.inputs.count
    found = f"the two {subject}s agree within the tolerance on every sample, so nothing speaks against the new one"
    risk = 1 - of_share(count, count)[0]
    return [
        f"{found}. But {counted(count, 'sample')} cannot rule out that they differ on {100 * risk:.2g}% of such inputs"
    ]


def _too_alike(held: Sequence[Requirement], totals: Totals) -> list[str]:
    """Say whether the samples or the base's answers repeat. A requirement must hold without repeated samples too."""
    distinct, total = totals.inputs.count, totals.count
    for each in held:
        tally = totals.tallies[each.metric]
        if distinct < total and not each.shown_by(tally.metric(max(1, tally.metric().count * distinct // total))):
            found = (
                f"all {total} samples are the same" if distinct == 1 else f"only {distinct} of {total} samples differ"
            )
            return [f"{found}, which does not show {each}. Give more samples that differ from each other"]
    if held and total > 1 and totals.answers.count == 1:
        remedy = "Give samples that it tells apart, scaled as it expects them"
        return [
            f"the base gives the same answer for every sample, so a model that ignores its input would pass. {remedy}"
        ]
    return []


def _met_by_guessing(held: Sequence[Requirement], scorer: Scorer) -> Iterator[str]:
    """Yield a reason for each requirement that a model would meet by always giving the same classes."""
    has_top1 = any(each.metric == "top1_agreement" for each in held)
    for each in (each for each in held if each.operator == ">="):
        if top := TOP_K.fullmatch(each.metric):
            k = int(top[1])
            share = scorer.classes.picks.share(k)
            if each.is_met_by(share) and (k == 1 or not has_top1):
                found = (
                    f"the base picks {'one class' if k == 1 else f'one of {k} classes'} for {share:.1%} of the samples"
                )
                remedy = "Give real samples of all classes, or require more than that share"
                yield f"{found}, so a model that ignores its input would meet {each}. {remedy}"
        elif each.metric == "accuracy" and each.is_met_by(share := scorer.classes.labels.share()):
            found = f"{share:.1%} of the samples have the same label"
            remedy = "Give samples of all classes, or require more than that share"
            yield f"{found}, so a model that ignores its input would meet {each}. {remedy}"
        elif each.metric == "relative_accuracy":
            base, share = scorer.tallies["base_accuracy"].metric(), scorer.classes.labels.share()
            if (base.low or 0) <= share:
                found = (
                    f"the base is right for {base.value:.1%} of the samples, and the commonest label for {share:.1%}"
                )
                remedy = "Check that the labels fit the samples and cover the classes, and how the inputs are scaled"
                yield f"{found}, so {each} does not tell the new one from a guess. {remedy}"


def _uncovered(required: Sequence[Requirement], totals: Totals, subject: str) -> Iterator[str]:
    """Yield a reason for each output that differs and that no requirement covers. A caller's metric sees them all."""
    covers = totals.scorer.covers
    if not required or any(each.metric in totals.own.names for each in required):
        return
    binding = (each for each in required if each.operator == limits_of(each.metric).operator)
    covered = {name for each in binding for name in covers.get(each.metric, ())}
    by_remedy: dict[str, list[str]] = {}
    for name in totals.scorer.differing():
        if name not in covered:
            suitable = (metric for metric in METRICS if METRICS[metric].usual and name in covers.get(metric, ()))
            remedy = 'Give a rule with "output" and the "atol" that a detection must keep to'
            if metric := next(suitable, None):
                remedy = f'Add one, such as --require "{metric}{METRICS[metric].operator}{METRICS[metric].usual}"'
            by_remedy.setdefault(remedy, []).append(name)
    for remedy, names in by_remedy.items():
        more = f" and {len(names) - 3} more outputs" if len(names) > 3 else ""
        outputs = ", ".join(map(repr, names[:3])) + more
        yield f"the two {subject}s differ in {outputs}, which no requirement covers. {remedy}"
