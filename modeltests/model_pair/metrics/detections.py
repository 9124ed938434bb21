"""The metric of a detector: `detection_agreement`."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from modeltests.accuracy.comparing.detections import compare_detections
from modeltests.accuracy.comparing.elementwise import Tensor
from modeltests.accuracy.comparing.layouts import Layout, Outputs, find_layout
from modeltests.common.text import matches
from modeltests.model_pair.metrics.group import MetricGroup, Scores, Stacks
from modeltests.model_pair.metrics.tallies import Share
from modeltests.results.tolerances import Override, Tolerances

DETECTIONS = "detection_agreement"
_DEFAULTS = Override({"min_iou": 0.5, "score_margin": 0.1})  # another model is not held to one build's rounding
_ANY = 1e30


class DetectionMetrics(MetricGroup):
    """For the outputs that form a table of detections, if there are any."""

    def __init__(self, layout: Layout | None, first: Outputs, rules: Tolerances) -> None:
        """Take the base's outputs for one sample."""
        super().__init__()
        self._layout, self._rules = layout, rules
        self.differing: set[str] = set()  # the outputs in which the two models have differed
        if not layout:
            self.lacking[DETECTIONS] = "the outputs are not boxes that each have a score. Require cosine or psnr"
            return
        floats = [name for name in layout.read(first).extras if name in first and first[name].dtype.kind == "f"]
        self._limited_extras = [name for name in floats if _has_own_limit(name, rules)]
        self._free_extras = [name for name in floats if name not in self._limited_extras]
        judged = [name for name in layout.names if name not in self._free_extras]
        meaning = "the share of detections with the same label, place and score"
        self._matched = self.offer(DETECTIONS, Share(), meaning, judged)

    def add(self, base: Stacks, new: Stacks, labels: Tensor | None, scores: Scores) -> None:
        """Count each sample's share of matched detections."""
        if not self._layout:
            return
        for index in map(int, np.flatnonzero(scores.usable)):
            want, got = ({name: stack[index, ...] for name, stack in each.items()} for each in (base, new))
            share, why = (0.0, "") if index in scores.ruined else self._match(want, got, self._layout)
            if share is not None:
                self._matched.add(np.array([share]))
                scores.errors[index] = max(scores.errors[index], 1 - share)
            if why:
                scores.changed[index] = why

    def _match(self, base: Outputs, new: Outputs, layout: Layout) -> tuple[float | None, str]:
        """Match one sample's detections, and note the outputs that differ."""
        share, why = _agreement(base, new, layout, self._rules, self._limited_extras)
        if why:
            self.differing.add(layout.names[0])
        for name in set(self._free_extras) - self.differing:
            if _agreement(base, new, layout, self._rules, [*self._limited_extras, name])[0] != share:
                self.differing.add(name)
        return share, why


def _has_own_limit(output: str, rules: Tolerances) -> bool:
    return any(matches(output, each.outputs) and each.settings.keys() & {"atol", "rtol"} for each in rules.overrides)


def _agreement(
    base: Outputs, new: Outputs, usual: Layout, tolerances: Tolerances, extras: Collection[str]
) -> tuple[float | None, str]:
    """Give the matched detections of one sample over those of the longer list, and the worst difference in words.

    The share is None if neither model detects anything, since that shows nothing. Of the other columns, such as masks,
    those in `extras` must keep to their own tolerance.
    """
    layout = find_layout(base) or usual  # an empty first sample could not show the order of the columns
    rule = Tolerances((_DEFAULTS, *tolerances.overrides)).of(layout.names[0])
    rule = replace(rule, atol=rule.score_margin or 0, rtol=0)
    rules = defaultdict(lambda: replace(rule, atol=_ANY), {layout.scores: rule, layout.names[0]: rule})
    rules |= {name: replace(rule, atol=_ANY) for name in layout.read(base).extras}
    rules |= {name: tolerances.of(name) for name in extras}
    new = {name: value.astype(base[name].dtype) for name, value in new.items()}
    found = compare_detections(layout, base, new, rules)
    if not found.differing:
        return 1.0 if found.total else None, ""
    try:
        longer = max(found.total, found.differing, compare_detections(layout, new, new, rules).total)
    except (ValueError, IndexError):  # the candidate's outputs are no detections
        return 0.0, found.worst
    return 1 - found.differing / longer, found.worst
