"""Find the rules that results show to be stale. A rule that the runs could not have used is left alone."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date

from modeltests.common.text import counted
from modeltests.results.records import AppliedRule, OutputCheck, Result, Status
from modeltests.results.tolerances import Tolerance
from modeltests.rules.reading import Rule
from modeltests.rules.selectors import Scope

_TOO_LOOSE = 10
_LOOSER = {"min_cosine": -1, "min_iou": -1, "outlier_share": 1, "outlier_cap": 1}  # which way each loosens
_MOST_NAMES = 5


@dataclass(frozen=True)
class StaleRule:
    """A rule that should be changed or removed, and why."""

    source: str
    kind: str  # expired, unmatched, passes, needless or loose
    text: str


@dataclass(frozen=True)
class Seen:
    """A result, with the facts by which rules select it."""

    result: Result
    scope: Scope
    whole: bool  # whether its run left no case out


@dataclass(frozen=True)
class Audit:
    """The rules, and the results to judge them by."""

    shipped: Sequence[Rule]
    given: Sequence[Rule]
    seen: Sequence[Seen]
    elsewhere: Sequence[str]  # the cases of well-known suites that these runs did not include
    today: date

    def findings(self) -> Iterator[StaleRule]:
        """Yield each stale rule once, with the first reason that applies to it."""
        rules = [*self.shipped, *self.given]
        live = [rule for rule in rules if not rule.expired(self.today)]
        applying = [(each, [rule for rule in live if rule.applies(each.scope)]) for each in self.seen]
        for rule in rules:
            matched = [(each.result, others) for each, others in applying if any(other is rule for other in others)]
            # A shipped rule for every model must suit the least accurate one, which these runs may not hold.
            may_be_loose = "case" in rule.selectors or not any(rule is each for each in self.shipped)
            checked = [(result, others) for result, others in matched if not _is_unchecked(result, others)]
            if rule.expired(self.today):
                yield StaleRule(rule.source, "expired", f"it expired on {rule.until}. Renew or remove it.")
            elif text := self._unmatched(rule, [result for result, _ in matched]):
                yield StaleRule(rule.source, "unmatched", text)
            elif text := _passes(rule, matched):
                yield StaleRule(rule.source, "passes", text)
            elif may_be_loose and (text := _needless(rule, [result for result, _ in checked])):
                yield StaleRule(rule.source, "needless", text)
            elif may_be_loose and (text := _loose(rule, checked)):
                yield StaleRule(rule.source, "loose", text)

    def _unmatched(self, rule: Rule, matched: list[Result]) -> str:
        """Say which of a rule's names match nothing, where the runs were wide enough to tell."""
        names = list(dict.fromkeys(check.name for result in matched for check in result.outputs))
        if matched:
            unused = names and not any(map(rule.covers, names))
            in_scope = "case" in rule.selectors or any(each.whole for each in self.seen)
            return f"it matches no output of {_listed(names)}. Fix or remove it." if unused and in_scope else ""
        applied = AppliedRule(rule.source, rule.reason, rule.as_written)
        if any(applied in each.result.rules for each in self.seen):  # it names a case by its path
            return ""
        by_case = replace(rule, selectors={"case": rule.selectors.get("case", [])})
        others = {key: each for key, each in rule.selectors.items() if key not in ("case", "opset")}
        known = [*(each.scope.case for each in self.seen), *self.elsewhere]
        if "case" not in rule.selectors or any(by_case.applies(Scope(case, "")) for case in known):
            return ""
        in_scope = any(each.whole and replace(rule, selectors=others).applies(each.scope) for each in self.seen)
        return 'it matches no case. Fix or remove it, or give it a "suite" if it is for another.' if in_scope else ""


def _is_unchecked(result: Result, rules: list[Rule]) -> bool:
    """Say whether no check of a result could have failed, so that it shows nothing of how wide a tolerance must be."""
    status = result.unskipped or result.status
    if status is not Status.XFAIL:
        return status is Status.UNCHECKED
    actions = [rule.settings for rule in rules if "action" in rule.settings]
    return bool(actions) and actions[-1].get("expect") == Status.UNCHECKED


def _passes(rule: Rule, matched: list[tuple[Result, list[Rule]]]) -> str:
    """Name the cases that passed everywhere that this rule skipped them or expected them to fail."""
    if rule.settings.get("action") not in ("skip", "xfail"):
        return ""
    by_case: dict[str, list[Status]] = {}
    for result, others in matched:
        deciding = [other for other in others if "action" in other.settings][-1] is rule
        if deciding and (status := result.unskipped or result.status) is not Status.SKIPPED:
            by_case.setdefault(result.case, []).append(status)
    passing = [case for case, statuses in by_case.items() if set(statuses) <= {Status.PASS, Status.XPASS}]
    verb = "skips" if rule.settings["action"] == "skip" else "expects a failure of"
    if rule.settings.get("expect") == Status.UNCHECKED:
        verb = "expects no check of"
    return f"it {verb} what now passes: {_listed(passing)}. Narrow or remove it." if passing else ""


def _widens(rule: Rule) -> bool:
    return any(rule.settings.get(key, 0) > getattr(Tolerance, key) for key in ("atol", "rtol"))


def _needless(rule: Rule, matched: list[Result]) -> str:
    """Say that a calibrated bound would pass all that this rule's tolerance covers, if it would."""
    checks = [check for result in matched for check in result.outputs if rule.covers(check.name)]
    if rule.settings.get("unless_calibrated") or not _widens(rule) or not checks:
        return ""
    if not all(check.rounding and check.rounding.explained and not check.rounding.weak for check in checks):
        return ""
    if any(check.compare != "elementwise" for check in checks):
        return ""
    remedy = "Remove it."
    if all(check.rounding and check.rounding.is_of_cpu for check in checks):
        remedy = 'Put "calibrate": "on" in place of its figures.'
    return f"it is no longer needed: a calibrated bound passes its {counted(len(checks), 'check')}. {remedy}"


def _loose(rule: Rule, matched: list[tuple[Result, list[Rule]]]) -> str:
    """Say how a rule's tolerance is far looser than the checks that it decided need, if it is."""
    limits = {key: rule.settings[key] for key in ("atol", "rtol") if key in rule.settings}
    if not _widens(rule):
        return _loose_method(rule, [result for result, _ in matched])

    def is_decided_by_it(check: OutputCheck, others: list[Rule]) -> bool:
        last = {key: other for other in others if other.covers(check.name) for key in limits if key in other.settings}
        return any(other is rule and getattr(check, key) == limits[key] for key, other in last.items())

    decided = (check for result, others in matched for check in result.outputs if is_decided_by_it(check, others))
    checks = [check for check in decided if check.compare in ("elementwise", "rows")]
    if (used := _share_if_tiny(checks)) is None:
        return ""
    need = "is looser than needed: there is no error in"
    if used:
        enough = ", ".join(f"{key}={value * used:.2g}" for key, value in limits.items())
        need = f"is {1 / used:.0f} times looser than needed: {enough} would pass"
    return f"it {need} its {counted(len(checks), 'check')}. Tighten or remove it."


def _loose_method(rule: Rule, matched: list[Result]) -> str:
    """Say how a limit of a method, such as `min_cosine`, is far looser than needed, if one is."""
    changes = {key: value - getattr(Tolerance, key) for key, value in rule.settings.items() if key in _LOOSER}
    loosened = [key for key, sign in _LOOSER.items() if sign * changes.get(key, 0) > 0]
    covered = (check for result in matched for check in result.outputs if rule.covers(check.name))
    checks = [check for check in covered if check.compare == rule.settings.get("compare")]
    if not loosened or (used := _share_if_tiny(checks)) is None:
        return ""
    return f"its {counted(len(checks), 'check')} used at most {used:.1%} of what {loosened[0]} allows. Tighten it."


def _share_if_tiny(checks: list[OutputCheck]) -> float | None:
    """Return the largest share of its tolerance that any check used, or None unless that is under a tenth."""
    used = max((math.inf if each.tolerance_used is None else each.tolerance_used for each in checks), default=math.inf)
    return used if used * _TOO_LOOSE < 1 else None


def _listed(names: list[str]) -> str:
    shown = ", ".join(names[:_MOST_NAMES])
    return f"{shown} and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else shown
