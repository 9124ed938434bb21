"""Charts of speed against size, for `--dim` and `--batch-sizes`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from markupsafe import Markup, escape

from modeltests.reports.html.charts import Frame, text_at
from modeltests.reports.speed import PHASE_UNITS, headline_figure, renamed
from modeltests.reports.wording import figure
from modeltests.results.records import Result

MARKS = "●■▲◆▼★✚"  # one for each target, so that colour is not all that tells them apart
_MOST_LABELS = 5  # of sizes under a chart, which a phone has room for


@dataclass
class Sweep:
    """One figure of one model, at each size of one dimension on each target."""

    name: str
    dimension: str
    unit: str
    lines: dict[str, dict[int, float]] = field(default_factory=dict)  # by target, and then by size

    @property
    def sizes(self) -> list[int]:
        return sorted({size for line in self.lines.values() for size in line})

    def chart(self, targets: Sequence[str]) -> Markup:
        """Draw a line for each target, up from zero. Sizes are on a logarithmic scale."""
        sizes, highest = self.sizes, max(max(line.values()) for line in self.lines.values())
        frame = Frame(28, 200, 2, 0, 1.05 * highest or 1)
        logs = {size: math.log(max(size, 0.5)) for size in sizes}
        places = {size: frame.x((logs[size] - logs[sizes[0]]) / (logs[sizes[-1]] - logs[sizes[0]])) for size in sizes}
        parts, labelled = [], -math.inf
        for size, x in places.items():
            if size == sizes[-1] or min(x - labelled, places[sizes[-1]] - x) >= 70 / _MOST_LABELS:
                parts.append(text_at(x, frame.height - 4, str(size), "end" if size == sizes[-1] else "middle"))
                labelled = x
        for target, line in self.lines.items():
            number, points = targets.index(target) % len(MARKS), sorted(line.items())
            spots = [(places[size], frame.y(value)) for size, value in points]
            parts += [f'<g class="target-{number}">', frame.line(spots)]
            for (size, value), (x, y) in zip(points, spots, strict=True):
                title = escape(f"{target}, {self.dimension} {size}: {figure(value)} {self.unit}")
                parts.append(f"<g>{text_at(x, y + 4, MARKS[number], kind='mark')}<title>{title}</title></g>")
            parts.append("</g>")
        return frame.svg(self.unit, ("", ""), parts)


def sweeps(results: Sequence[tuple[str, Result]]) -> list[Sweep]:
    """Gather the named results into a sweep for each dimension that varies while all else stays the same."""
    found: dict[tuple[str, str, str], Sweep] = {}
    for name, result in results:
        if not result.timing:
            continue
        variant = {key: value for key, value in result.variant.items() if key != "phase"}
        dims = variant.get("dims", {})
        axes = [(each, dims[each], variant | {"dims": _without(dims, each)}) for each in dims]
        if "batch" in variant:
            axes.append(("batch size", variant["batch"], _without(variant, "batch")))
        for dimension, size, rest in axes:
            key = renamed(name, result, rest), dimension, PHASE_UNITS.get(result.phase or "", "median ms")
            found.setdefault(key, Sweep(*key)).lines.setdefault(result.target, {})[size] = headline_figure(result)
    return [sweep for sweep in found.values() if len(sweep.sizes) > 1]


def _without(mapping: dict[str, object], key: str) -> dict[str, object]:
    return {name: value for name, value in mapping.items() if name != key}
