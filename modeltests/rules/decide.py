"""What the rules say about one case on one target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from modeltests.results.records import AppliedRule, Status
from modeltests.results.tolerances import Override, Tolerances
from modeltests.rules.reading import ON_THE_COMMAND_LINE, Rule, parse_rules, read_rules
from modeltests.rules.selectors import Scope

# These are plain JSON, since every run reads them and json5 is slow.
# In conformance.json no expected failure is strict, because that suite follows whichever releases are installed.
# The CPU runs what a provider leaves, so its refusals are expected on every target that has no kernel of its own.
# Its wrong answers are expected on the CPU alone.
_SHIPPED_NAMES = ("tolerance_overrides.json", "skip_list.json", "conformance.json")
SHIPPED = [Path(__file__).with_name(name) for name in _SHIPPED_NAMES]


@dataclass(frozen=True)
class Decision:
    """What the rules that apply to one case on one target add up to."""

    action: str
    expect: Status
    strict: bool
    reason: str
    min_share: float
    timeout: float | None
    tolerances: Tolerances
    rules: tuple[Rule, ...]

    def unmatched(self, outputs: Sequence[str]) -> list[str]:
        """Word a warning for each rule that names this case, but none of its outputs."""
        return [
            f"{rule.source} matches no output; the model has {', '.join(dict.fromkeys(outputs))}"
            for rule in self.rules
            if rule.outputs and "case" in rule.selectors and not any(map(rule.covers, outputs))
        ]

    def applied(self, outputs: Sequence[str]) -> list[AppliedRule]:
        """List the rules that applied. `outputs` is empty for a model that did not get as far as giving any."""
        return [
            AppliedRule(rule.source, rule.reason, rule.as_written)
            for rule in self.rules
            if not outputs or any(map(rule.covers, outputs))
        ]


class Policy:
    """All the rules in force for a run. Later ones win: the shipped, a model's own, the user's files, the flags."""

    def __init__(
        self,
        files: Sequence[Path] = (),
        today: date | None = None,
        *,
        frozen: str | None = None,
        last: Mapping[str, float | str] | None = None,
    ) -> None:
        """Read the rules. `frozen` stands in for the shipped files and each model's own. `last` outranks every rule."""
        today, self._frozen = today or date.today(), frozen is not None
        if frozen is None:
            self._shipped = [rule for path in SHIPPED for rule in read_rules(path, today, path.name)]
        else:
            self._shipped = parse_rules(frozen, today, "--rules")
        self._given = [rule for path in files for rule in read_rules(path, today)]
        self._given += [Rule(f"--{key}", ON_THE_COMMAND_LINE, {key: value}) for key, value in (last or {}).items()]

    def for_outputs_of_one_case(self, decision: Decision) -> list[Rule]:
        """List those of the user's rules in a decision that name some outputs of a single case."""
        return [rule for rule in decision.rules if rule.outputs and rule.is_for_one_case and rule in self._given]

    def decide(self, scope: Scope, models_own: Sequence[Rule] = ()) -> Decision:
        """Combine the rules that apply to one case on one target."""
        if self._frozen:
            models_own = ()
        in_order = (*self._shipped, *models_own, *self._given)
        rules = [rule for rule in in_order if rule.applies(scope)]
        whole = [rule for rule in rules if not rule.outputs]
        settings = {key: value for rule in whole for key, value in rule.settings.items()}
        deciding = [rule for rule in whole if "action" in rule.settings] or whole
        last = deciding[-1].settings if deciding else {}  # an action inherits no terms from an earlier one
        return Decision(
            action=last.get("action", "run"),
            expect=Status(last.get("expect", Status.MISMATCH)),
            strict=last.get("strict", True),
            reason=deciding[-1].reason if deciding else "",
            min_share=settings.get("min_share", 0.0),
            timeout=settings.get("timeout"),
            tolerances=Tolerances(tuple(Override(rule.settings, rule.outputs) for rule in rules)),
            rules=tuple(rules),
        )
