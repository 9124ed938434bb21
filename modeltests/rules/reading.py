"""Read rules: from rule files, and from the config.txt beside a model."""

import logging
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

from modeltests.common.config import Node, parse_json, read_json, read_text
from modeltests.common.errors import UserError, suggestion
from modeltests.common.files import spellings
from modeltests.common.text import is_glob, matches
from modeltests.old_harness.rule_files import OldRule, old_rules
from modeltests.results.records import FAILURES, Status
from modeltests.results.tolerances import CALIBRATE, METHODS
from modeltests.rules.selectors import SELECTORS, Scope, Selector

log = logging.getLogger(__name__)

FORMAT = 1
WARNING_DAYS = 14
ON_THE_COMMAND_LINE = "given on the command line"


@dataclass(frozen=True)
class Rule:
    """Settings, with the conditions under which they apply and the reason for them."""

    source: str
    reason: str
    settings: dict[str, Any]
    outputs: tuple[str, ...] = ()
    names: dict[str, tuple[str, ...]] = field(default_factory=dict)  # its globs for a suite, a case and a target
    selectors: dict[str, list[Selector]] = field(default_factory=dict)
    until: date | None = None

    def expired(self, today: date) -> bool:
        """Say whether the rule's last day has passed."""
        return self.until is not None and self.until < today

    @property
    def as_written(self) -> dict[str, Any]:
        """What the rule sets and for which outputs, without its selectors and its reason."""
        return ({"output": list(self.outputs)} if self.outputs else {}) | self.settings

    @property
    def is_for_one_case(self) -> bool:
        """Whether it names a single case, with no wildcard."""
        cases = self.names.get("case", ())
        return len(cases) == 1 and not is_glob(cases[0])

    def covers(self, output: str) -> bool:
        """Say whether the rule is for this output. One that names none is for all."""
        return not self.outputs or matches(output, self.outputs)

    def applies(self, scope: Scope) -> bool:
        """Say whether each of the rule's selectors has a choice that fits."""
        for choices in self.selectors.values():  # plain loops, since this runs for every rule and every pair
            for selects in choices:
                if selects(scope):
                    break
            else:
                return False
        return True


def _seconds(node: Node) -> float:
    if node.number() == 0:
        raise node.error("expected a number of seconds above 0.")
    return node.number()


def _calibrate(node: Node) -> str:
    if isinstance(node.value, bool):
        return "on" if node.value else "off"
    return node.choice(CALIBRATE)


_FOR_OUTPUTS: dict[str, Callable[[Node], Any]] = {
    "atol": Node.number,
    "rtol": Node.number,
    "compare": lambda node: node.choice(METHODS),
    "post_processing": Node.flag,
    "k": lambda node: node.whole_number(least=1),
    "axis": Node.whole_number,
    "min_cosine": lambda node: node.number(most=1),
    "outlier_share": lambda node: node.number(most=1),
    "outlier_cap": lambda node: node.number(least=1),
    "min_iou": lambda node: node.number(least=0.01, most=1),
    "box_format": lambda node: node.choice(["corners", "centre-size", "corner-size"]),
    "score_threshold": lambda node: node.number(least=-math.inf),
    "score_margin": Node.number,
    "max_detections": lambda node: node.whole_number(least=1),
    "calibrate": _calibrate,
    "unless_calibrated": Node.flag,
}
_SETTINGS: dict[str, Callable[[Node], Any]] = {
    **_FOR_OUTPUTS,
    "min_share": lambda node: node.number(most=1),
    "timeout": _seconds,
    "action": lambda node: node.choice(["run", "skip", "xfail"]),
    "expect": lambda node: node.choice([status.value for status in (*FAILURES, Status.UNCHECKED)]),
    "strict": Node.flag,
}


def read_rules(path: Path, today: date, label: str | None = None) -> list[Rule]:
    """Read the rules of a file that are in force today. Results name the file by `label`."""
    return [rule for rule in read_all_rules(path, label) if _in_force(rule, today)]


def read_all_rules(path: Path, label: str | None = None) -> list[Rule]:
    """Read all the rules of a file, ours or ONNX Runtime's, including those that have expired."""
    content = read_json(path)
    if (old := old_rules(content)) is not None:
        return [_translated(rule, f"{label or path}: {rule.place}") for rule in old]
    top = content.fields(["format", "rules", "$schema"], required=["rules"])
    if "format" in top:
        top["format"].require_format(FORMAT)
    return _rules(top["rules"], label or str(path), required=["reason"])


def parse_rules(text: str, today: date, flag: str) -> list[Rule]:
    """Parse a list of rules from the command line, where they need no reason."""
    return [rule for rule in _rules(parse_json(text, flag), flag, required=[]) if _in_force(rule, today)]


def _translated(old: OldRule, source: str) -> Rule:
    """Make a rule of an old entry. Its provider is a selector apart, so an audit knows which runs could use it."""
    selectors: dict[str, list[Selector]] = {
        "opset" if old.opset else "case": [lambda scope: old.selects(scope.case, scope.target, scope.opset)]
    }
    if old.provider:
        selectors["target"] = [lambda scope: scope.target.lower().startswith(old.provider)]
    return Rule(source, old.reason, old.settings, selectors=selectors)


def _rules(listed: Node, label: str, required: list[str]) -> list[Rule]:
    known = [*SELECTORS, "output", *_SETTINGS, "until", "reason"]
    return [_rule(node, node.fields(known, required), f"{label}: {node.place}") for node in listed.items()]


def _rule(node: Node, fields: dict[str, Node], source: str) -> Rule:
    settings = {key: read(fields[key]) for key, read in _SETTINGS.items() if key in fields}
    if not settings:
        raise node.error(f"this rule sets nothing. Give it one of: {', '.join(_SETTINGS)}.")
    for key in settings:
        if key in ("expect", "strict") and settings.get("action") != "xfail":
            raise node.error(f'\'{key}\' needs "action": "xfail" in the same rule.')
        if key == "unless_calibrated" and not settings.keys() & {"atol", "rtol", "min_cosine"}:
            raise node.error(f"'{key}' needs 'atol', 'rtol' or 'min_cosine' in the same rule.")
        methods = [name for name, keys in METHODS.items() if key in keys]
        if methods and settings.get("compare") not in methods:
            raise node.error(f'\'{key}\' needs "compare": "{methods[0]}" in the same rule.')
        if "output" in fields and key not in _FOR_OUTPUTS:
            raise node.error(f"'{key}' holds for a whole case, not for one output. Remove 'output'.")
    choices = {key: fields[key].one_or_more() for key in SELECTORS if key in fields}
    return Rule(
        source=source,
        reason=fields["reason"].text() if "reason" in fields else ON_THE_COMMAND_LINE,
        settings=settings,
        outputs=tuple(map(Node.name, fields["output"].one_or_more())) if "output" in fields else (),
        names={key: tuple(map(Node.path, choices[key])) for key in ("suite", "case", "target") if key in choices},
        until=_date(fields["until"]) if "until" in fields else None,
        selectors={key: list(map(SELECTORS[key], nodes)) for key, nodes in choices.items()},
    )


def _date(node: Node) -> date:
    try:
        return date.fromisoformat(node.text())
    except ValueError:
        raise node.error(f"'{node.value}' is not a date. Write it as YYYY-MM-DD.") from None


def _in_force(rule: Rule, today: date) -> bool:
    if rule.expired(today):
        log.warning("%s: expired on %s and no longer applies. Renew or remove it.", rule.source, rule.until)
    elif rule.until and (rule.until - today).days <= WARNING_DAYS:
        log.warning("%s: expires on %s.", rule.source, rule.until)
    return not rule.expired(today)


_ABOUT_TOLERANCES = re.compile(
    r"tolerance|post_processing|per_sample_tol|^\s*[ar]tol\s*:", re.IGNORECASE | re.MULTILINE
)
_CONFIG_KEYS = {
    "per_sample_tolerance": "atol",
    "relative_per_sample_tolerance": "rtol",
    "post_processing": "post_processing",
}


def read_model_config(path: Path) -> list[Rule]:
    """Read the `key: value` lines that ONNX Runtime's own model tests keep beside a model."""
    settings: dict[str, Any] = {}
    text = read_text(path)
    if rivals := [other.name for other in spellings(path) if other.is_file() and read_text(other) != text]:
        raise UserError(f"{path}: {rivals[0]} beside it says something else. Keep one of them.")
    if not _ABOUT_TOLERANCES.search(text):  # some other program's file
        return []
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        key, value = [*re.split(r"\s*:\s*", line.strip().lower(), maxsplit=1), ""][:2]
        node = Node(value, path, f"line {number}")
        if key not in _CONFIG_KEYS:
            raise node.error(f"unknown key '{key}'. {suggestion(key, _CONFIG_KEYS)}")
        if _CONFIG_KEYS[key] in settings:
            raise node.error(f"the key '{key}' appears twice. Remove one.")
        settings[_CONFIG_KEYS[key]] = _SETTINGS[_CONFIG_KEYS[key]](node)
    return [Rule(str(path), "the model's own config.txt", settings)] if settings else []
