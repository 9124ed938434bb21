"""ONNX Runtime's onnx_backend_test_series_overrides.jsonc and _filters.jsonc, as rules."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from modeltests.common.config import Node
from modeltests.common.errors import suggestion

log = logging.getLogger(__name__)

_DEFAULTS = {"atol": 1e-5, "rtol": 1e-3}
_OVERRIDES = [f"{key}_{part}" for key in _DEFAULTS for part in ("default", "overrides")]
_CATEGORIES = (
    "current_failing_tests",
    "tests_with_pre_opset7_dependencies",
    "unsupported_usages",
    "failing_permanently",
    "test_with_types_disabled_due_to_binary_size_concerns",
)
_OTHER_DEVICES = re.compile(r"openvino_(gpu|npu|myriad)")  # a target does not say which device, so these still run


@dataclass(frozen=True)
class OldRule:
    """One entry of those files, which selects tests by regular expressions."""

    place: str
    reason: str
    settings: dict[str, Any]
    name: re.Pattern[str] | None = None
    opset: re.Pattern[str] | None = None
    provider: str = ""

    def selects(self, case: str, target: str, opset: int | None) -> bool:
        """Say whether the entry applies. The old tests were named after their folder, with the device appended."""
        device = "cuda" if target.startswith(("cuda", "tensorrt", "trt-")) else "cpu"
        return (
            target.lower().startswith(self.provider)
            and (not self.name or bool(self.name.search(f"{case.rpartition('/')[2]}_{device}")))
            and (not self.opset or bool(self.opset.search(f"opset{opset}")))
        )


def old_rules(top: Node) -> list[OldRule] | None:
    """Read either of the two files. Return None for any other."""
    keys = [key.strip().lower() for key in top.entries()]
    if "rules" in keys:
        return None
    if any(key in _OVERRIDES for key in keys):
        return list(_tolerances(top.fields(_OVERRIDES)))
    return list(_skips(top)) if any(key.startswith(_CATEGORIES) for key in keys) else None


def _tolerances(fields: dict[str, Node]) -> Iterator[OldRule]:
    for key, usual in _DEFAULTS.items():
        default = fields.get(f"{key}_default")
        yield OldRule(f"{key}_default", "the file's default", {key: default.number() if default else usual})
        if f"{key}_overrides" not in fields:
            continue
        for name, node in fields[f"{key}_overrides"].entries().items():
            exactly = re.compile(rf"^{re.escape(name.strip())}_(cpu|cuda)$", re.IGNORECASE)
            yield OldRule(node.place, f"listed in {key}_overrides", {key: node.number()}, exactly)


def _skips(top: Node) -> Iterator[OldRule]:
    for written, entries in top.entries().items():
        key = written.strip().lower()
        category = next((known for known in _CATEGORIES if key.startswith(known)), None)
        if not category:
            log.warning("%s", entries.error(f"this category is not used. {suggestion(key, _CATEGORIES)}"))
        if not category or _OTHER_DEVICES.search(key):
            continue
        provider = key.removeprefix(category).removeprefix("_pure").strip("_").partition("_")[0]
        for entry in entries.items():
            *opset, name = map(_regex, entry.one_or_more())
            if len(opset) > 1:
                raise entry.error('expected "name regex", or ["opset regex", "name regex"].')
            reason = f"listed in {written}"
            yield OldRule(entry.place, reason, {"action": "skip"}, name, opset[0] if opset else None, provider)


def _regex(node: Node) -> re.Pattern[str]:
    try:
        return re.compile(node.name())
    except re.error as error:
        raise node.error(f"'{node.value}' is not a regular expression: {error}. Fix it.") from None
