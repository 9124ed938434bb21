"""Read `--require`, and decide each requirement from its metric's interval."""

import math
import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

from modeltests.common.errors import UserError, suggestion
from modeltests.model_pair.records import SPEEDUPS, Metric, Requirement

TOP_K = re.compile(r"top([1-9][0-9]{0,5})_agreement")
NEED_LABELS = ("accuracy", "base_accuracy", "relative_accuracy")
NEED_TOKENS = ("perplexity", "base_perplexity", "relative_perplexity", "kl_divergence")


class Limits(NamedTuple):
    """The limits that a requirement may set on a metric."""

    least: float = -math.inf
    most: float = math.inf
    usual: float | None = None  # the one that is suggested for an output that no requirement covers
    operator: str = ">="  # of a requirement that holds the candidate to the base: "<=" for an error
    reads_numbers: bool = False  # whether it takes an output for numbers, and not for classes or detections


METRICS = {
    "cosine": Limits(-1, 1, usual=0.99, reads_numbers=True),
    "psnr": Limits(usual=40, reads_numbers=True),
    "top1_agreement": Limits(0, 1, usual=0.99),
    "top5_agreement": Limits(0, 1),
    "accuracy": Limits(0, 1),
    "base_accuracy": Limits(0, 1),
    "relative_accuracy": Limits(0, 10),  # a higher limit can only be a percentage without its sign
    "exact_agreement": Limits(0, 1, usual=0.99),
    "detection_agreement": Limits(0, 1, usual=0.95),
    "perplexity": Limits(1, operator="<="),
    "base_perplexity": Limits(1, operator="<="),
    "relative_perplexity": Limits(0, 10, operator="<="),
    "kl_divergence": Limits(0, operator="<="),
    **dict.fromkeys(SPEEDUPS, Limits(0)),
}
_FORM = re.compile(r"\s*(\w+)\s*([<>]=)\s*([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?)\s*(%?)\s*")
_MOST_NEEDED = 10**9


def parse(texts: Iterable[str], own: Collection[str] = ()) -> list[Requirement]:
    """Read requirements such as "accuracy>=0.9". `own` names the caller's metrics. Raises UserError."""
    for name in own:
        if not (isinstance(name, str) and name.isidentifier()) or name in METRICS or TOP_K.fullmatch(name):
            raise UserError(f"metrics: {name!r} is taken, or is not one word. Give your metric another name.")
    return list(dict.fromkeys(_parse_one(text, own) for text in texts))


def _parse_one(text: str, own: Collection[str]) -> Requirement:
    if not (found := isinstance(text, str) and _FORM.fullmatch(text)):
        remedy = 'Write METRIC>=X or METRIC<=X, in quotes for the shell: --require "top1_agreement>=0.99".'
        raise UserError(f"--require {text!r} is no requirement. {remedy}")
    name, limit = found[1], float(found[3]) / (100 if found[4] else 1)
    ranges = METRICS | dict.fromkeys(own, Limits())
    if (known := "top1_agreement" if TOP_K.fullmatch(name) else name) not in ranges:
        raise UserError(f"--require {text!r}: there is no metric '{name}'. {suggestion(name, ranges)}")
    least, most = ranges[known].least, ranges[known].most
    if not least <= limit <= most:
        remedy = "Write a share as 0.99 or as 99%." if math.isfinite(most) else "Choose one in that range."
        raise UserError(f"--require {text!r}: a limit on {name} lies from {least} to {most}. {remedy}")
    return Requirement(name, found[2], limit)


def limits_of(metric: str) -> Limits:
    """Look a metric up. One that `METRICS` does not list, such as top3_agreement, has the default limits."""
    return METRICS.get(metric, Limits())


def decide(requirement: Requirement, metric: Metric, with_count: Callable[[int], Metric]) -> Requirement:
    """Decide a requirement. If it stays open, find the count from which `with_count` would decide it."""
    holds = requirement.shown_by(metric)
    if holds is not None or metric.value is None:
        return replace(requirement, holds=holds)

    def decides(count: int) -> bool:
        return requirement.shown_by(with_count(count)) is not None

    enough = metric.count + 1
    while not decides(enough):
        if (enough := 2 * enough) > _MOST_NEEDED:
            return requirement
    return replace(
        requirement, needed=bisect_left(range(enough), True, max(metric.count + 1, enough // 2), key=decides)
    )
