"""What the rules say about one case on one target."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from modeltests.common.text import matches
from modeltests.policy.rules import Rule, read_rules
from modeltests.policy.selectors import Scope
from modeltests.results.records import AppliedRule, Status
from modeltests.results.tolerances import Override, Tolerances

SHIPPED = [Path(__file__).with_name(name) for name in ("tolerance_overrides.json", "skip_list.json")]


@dataclass(frozen=True)
class Decision:
    action: str
    expect: Status
    strict: bool
    reason: str
    min_share: float
    timeout: float | None
    tolerances: Tolerances
    rules: tuple[Rule, ...]

    def unmatched(self, outputs: Sequence[str]) -> list[str]:
        """Warnings for rules that name this case, but none of its outputs."""
        return [
            f"{rule.source} matches no output; the model has {', '.join(dict.fromkeys(outputs))}"
            for rule in self.rules
            if rule.outputs and "case" in rule.selectors and not any(matches(name, rule.outputs) for name in outputs)
        ]

    def applied(self, outputs: Sequence[str]) -> list[AppliedRule]:
        """The rules that had a say, given the names of the model's outputs."""
        return [
            AppliedRule(rule.source, rule.reason)
            for rule in self.rules
            if not rule.outputs or any(matches(output, rule.outputs) for output in outputs)
        ]


class Policy:
    def __init__(self, files: Sequence[Path] = (), today: date | None = None) -> None:
        today = today or date.today()
        self._shipped = [rule for path in SHIPPED for rule in read_rules(path, today, path.name)]
        self._given = [rule for path in files for rule in read_rules(path, today)]

    def selects_on(self, key: str) -> bool:
        return any(key in rule.selectors for rule in (*self._shipped, *self._given))

    def target_globs(self) -> list[tuple[str, str]]:
        """Each with the rule that it is in."""
        return [(glob, rule.source) for rule in self._given for glob in rule.targets]

    def decide(self, scope: Scope, models_own: Sequence[Rule] = ()) -> Decision:
        rules = [rule for rule in (*self._shipped, *models_own, *self._given) if rule.applies(scope)]
        whole = [rule for rule in rules if not rule.outputs]
        settings = {key: value for rule in whole for key, value in rule.settings.items()}
        deciding = [rule for rule in whole if "action" in rule.settings] or whole
        overrides = (
            Override(rule.settings.get("atol"), rule.settings.get("rtol"), rule.outputs, rule.settings.get("compare"))
            for rule in rules
        )
        return Decision(
            action=settings.get("action", "run"),
            expect=Status(settings.get("expect", Status.MISMATCH)),
            strict=settings.get("strict", True),
            reason=deciding[-1].reason if deciding else "",
            min_share=settings.get("min_share", 0.0),
            timeout=settings.get("timeout"),
            tolerances=Tolerances(tuple(overrides)),
            rules=tuple(rules),
        )
