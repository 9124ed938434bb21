"""The share of detections on which two models agree."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from modeltests.accuracy.comparing.detections import compare_detections
from modeltests.accuracy.comparing.layouts import Layout, Outputs, find_layout
from modeltests.results.tolerances import Override, Tolerances

_DEFAULTS = Override({"min_iou": 0.5, "score_margin": 0.1})  # another model is not held to one build's rounding
_ANY = 1e30


def agreement(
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
