"""The tolerances of one case on one target, as the rules hand them to a worker."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

from modeltests.common.text import matches


@dataclass(frozen=True)
class Tolerance:
    """How one output is judged. Each field is a key of a rule."""

    atol: float = 1e-3
    rtol: float = 1e-3
    compare: str = "elementwise"
    post_processing: bool = False  # whether actual values are clamped to 0..255 first
    k: int = 5
    axis: int | None = None  # None: by the shape
    min_cosine: float = 0.999
    outlier_share: float = 0.001
    outlier_cap: float = 10.0  # times the tolerance
    min_iou: float | None = 0.9  # None: boxes are held to the tolerance, and only near ties may change places
    box_format: str = "corners"
    score_threshold: float | None = None
    score_margin: float | None = None  # None: the tolerance of a score
    max_detections: int | None = None
    calibrate: str = "auto"


METHODS = {  # each with the keys that tune it
    "elementwise": (),
    "rows": (),
    "top-k": ("k", "axis"),
    "cosine": ("min_cosine", "axis"),
    "outliers": ("outlier_share", "outlier_cap"),
    "detections": ("min_iou", "box_format", "score_threshold", "score_margin", "max_detections"),
}
TABLES = ("rows", "detections")  # the methods that judge several outputs together
CALIBRATE = ("auto", "on", "off")
KEYS = tuple(field.name for field in fields(Tolerance))
_DEFAULT = Tolerance()


@dataclass(frozen=True)
class Override:
    """What one rule sets. With no `outputs` it holds for them all."""

    settings: dict[str, Any]
    outputs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Tolerances:
    """What the rules set for one case on one target, in order. A later override wins."""

    overrides: tuple[Override, ...] = ()

    def of(self, output: str | None = None) -> Tolerance:
        """Return an output's tolerance; with None, the one before any rule for a single output."""
        settings: dict[str, Any] = {}
        for own in self._settings_for(output):
            settings |= own
        return Tolerance(**{key: settings[key] for key in KEYS if key in settings}) if settings else _DEFAULT

    def is_pinned(self, output: str | None = None) -> bool:
        """Say whether a rule gives an output's tolerance in figures, which a calibrated bound does not replace."""
        figures = ("atol", "rtol", "min_cosine") if self.of(output).compare == "cosine" else ("atol", "rtol")
        firm = (own for own in self._settings_for(output) if not own.get("unless_calibrated"))
        return any(key in own for own in firm for key in figures)

    def sets(self, key: str, output: str) -> bool:
        """Say whether a rule gives this key a value for an output."""
        return any(key in own for own in self._settings_for(output))

    def may_calibrate(self, *modes: str) -> bool:
        """Say whether `calibrate` may be one of these for some output, whose name need not be known yet."""
        for override in reversed(self.overrides):
            if (mode := override.settings.get("calibrate")) and (mode in modes or not override.outputs):
                return mode in modes
        return _DEFAULT.calibrate in modes

    def _settings_for(self, output: str | None) -> Iterator[dict[str, Any]]:
        for override in self.overrides:
            if not override.outputs or (output is not None and matches(output, override.outputs)):
                yield override.settings
