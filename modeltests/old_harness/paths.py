"""Paths as the old container saw them: the harness at /perf, and each group of models in a folder below it."""

import os
from pathlib import Path

ZOO_LIST = "model_list.json"
ZOO_GROUP = "onnx-zoo-models"
_PARTNER_LIST = "partner/partner_model_list.json"


def outside_the_container(path: Path) -> Path:
    """Make a path under /perf relative to what was mounted there. Any other stays as it is."""
    return path.relative_to("/perf") if path.is_relative_to("/perf") else path


def zoo_model_in(folder: Path) -> bool:
    """Say whether a folder is one that the old set-up script unpacked a zoo archive into."""
    return folder.parent.name in (ZOO_GROUP, "models")


def find_models(given: str, roots: list[Path]) -> str:
    """Translate an old -m into a suite. The old list of zoo models beside the harness is now the named suite."""
    if os.path.lexists(given):
        return given
    inside = outside_the_container(Path(given))
    below_perf = inside.relative_to("perf") if inside.is_relative_to("perf") else inside
    places = [root / each for root in roots for each in (inside, below_perf)]
    if found := next((place for place in places if place.exists()), None):
        return str(found)
    return ZOO_GROUP if str(inside).removeprefix("perf/") == ZOO_LIST else given


def default_models(group: str, harness: Path | None, volume: Path | None) -> str | None:
    """Find the suite that no -m means: the group's folder under -v, or the partner list in its old place."""
    places = [volume / group] if volume else []
    if harness and group == "partner-models":
        places.append(harness / _PARTNER_LIST)
    return next((str(place) for place in places if place.exists()), None)
