"""Hold the names in a user's rules against the suites, so that no rule is dropped in silence.

One file may serve several suites, targets and shards. So names are looked up among all of a suite's cases, whatever the
run leaves out, and a name that matches nothing is refused only if it is nearly one that does.
"""

import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from modeltests.backends.registry import TARGETS
from modeltests.backends.targets import Target
from modeltests.common.errors import UserError
from modeltests.common.text import matches
from modeltests.options.settings import Settings
from modeltests.rules.reading import Rule
from modeltests.rules.spelling import Names
from modeltests.suites import model_file
from modeltests.suites.case import Case
from modeltests.suites.catalogue import NAMED, USERS_OWN
from modeltests.suites.selection import is_at_path, without_folders_above
from modeltests.suites.sources import zoo
from modeltests.suites.suite import Suite

log = logging.getLogger(__name__)

_MOST_LISTED = 20
_ANOTHER_SUITE = 'If the rule is for another suite, name that with "suite".'


def with_rule_names(suites: Sequence[Suite], settings: Settings) -> list[Suite]:
    """Give each case the paths by which rules name it, and list the names that match nothing.

    Raises UserError for one that is misspelt.
    """
    if not (rules := [rule for rule in settings.own_rules() if rule.names or rule.outputs]):
        return list(suites)
    indexes = [_Index(suite) for suite in suites]
    if settings.checks_names:
        check = _Check(indexes, settings.targets)
        for rule in rules:
            check.add(rule)
        check.report()
    globs = list(dict.fromkeys(glob for rule in rules for glob in rule.names.get("case", ())))
    return [index.with_paths(globs) for index in indexes]


class _Index:
    """All the cases of one suite, by name."""

    def __init__(self, suite: Suite) -> None:
        self.suite, self.cases = suite, suite.whole or suite.cases
        self.name = self.cases[0].suite if self.cases else ""
        self._by_id = {case.former_id: case for case in self.cases if case.former_id}
        self._by_id |= {case.id: case for case in self.cases}
        self._ids = Names(self._by_id)
        self._by_last_part = {case.id.rpartition("/")[2].casefold(): case.id for case in self.cases}
        self.named = cache(self._named)

    def _named(self, glob: str) -> list[Case]:
        return [self._by_id[name] for name in self._ids.matching(glob)] or self._at_path(glob)

    def _at_path(self, glob: str) -> list[Case]:
        if "/" not in glob and not glob.lower().endswith(".onnx"):
            return []
        readings = without_folders_above(glob, self.name, self.suite.spec)
        return [case for case in self.cases if is_at_path(case, readings)]

    def meant_by(self, glob: str) -> str | None:
        """Find the case that a glob nearly names."""
        for inside in without_folders_above(glob, self.name, self.suite.spec):
            bare = inside.removesuffix("/model.onnx").removesuffix(".onnx")
            if meant := self._ids.meant_by(bare) or self._by_last_part.get(bare):
                return meant
        return None

    def lies_nearby(self, name: str) -> bool:
        """Say whether a folder or a model of this name lies beside the suite, or in a folder beside it."""
        if not (path := Path(self.suite.spec)).is_absolute():
            return False
        home = path.parent if path.is_file() else path
        with suppress(OSError):
            folders = [home.parent, *home.parent.iterdir()]
            return any(os.path.lexists(f"{folder}/{name}{suffix}") for folder in folders for suffix in ("", ".onnx"))
        return False

    def with_paths(self, globs: Sequence[str]) -> Suite:
        """Return the suite, in which each case knows the globs that name it by a path. An id comes before a path."""
        paths: dict[str, tuple[str, ...]] = {}
        for glob in globs:
            if self._ids.matching(glob):
                continue
            for case in self.named(glob):
                paths[case.id] = (*paths.get(case.id, ()), glob)
        cases = [replace(case, aliases=paths[case.id]) if case.id in paths else case for case in self.suite.cases]
        return replace(self.suite, cases=cases)


class _Check:
    """Sorts the names that match nothing into the misspelt, and those that may be for another run."""

    def __init__(self, indexes: Sequence[_Index], targets: Sequence[Target]) -> None:
        self._indexes, self._targets = indexes, targets
        self._outputs_of = cache(lambda model: model_file.port_names(model)[1])
        self._misspelt: list[str] = []
        self._unmatched: list[str] = []

    def add(self, rule: Rule) -> None:
        """Look up each of a rule's names."""
        self._add_targets(rule)
        if not (indexes := self._add_suites(rule)):
            return
        cases = self._add_cases(rule, indexes)
        if rule.outputs and cases:
            self._add_outputs(rule, cases)

    def report(self) -> None:
        """Raise UserError for the misspelt names, or else list the others."""
        if self._misspelt:
            raise UserError("\n".join(self._misspelt))
        if self._unmatched:
            lines = self._unmatched[:_MOST_LISTED]
            if more := len(self._unmatched) - len(lines):
                lines.append(f"and {more} more")
            log.warning("these names in rules match nothing here, and are not used:\n  %s", "\n  ".join(lines))

    def _add_targets(self, rule: Rule) -> None:
        known = [*TARGETS.values(), *self._targets]
        names = Names([name for target in known for name in (target.name, *target.aliases)])
        for glob in rule.names.get("target", ()):
            if not any(target.is_named_by(glob) for target in known):
                meant = names.meant_by(glob)
                if meant or not glob.endswith("ExecutionProvider"):
                    self._note(rule, "target", glob, meant)

    def _add_suites(self, rule: Rule) -> list[_Index]:
        """Return the suites that the rule is for."""
        globs = rule.names.get("suite", ("*",))
        names = Names([index.name for index in self._indexes])
        for glob in rule.names.get("suite", ()):
            if not names.matching(glob):
                by_path = names.matching(Path(glob).name.removesuffix(".json")) if "*" not in glob else []
                is_another = glob in NAMED or glob in USERS_OWN or self._lies_nearby(glob)
                meant = None if is_another else names.meant_by(glob)
                self._note(rule, "suite", glob, by_path[0] if by_path else meant)
        return [index for index in self._indexes if matches(index.name, globs)]

    def _add_cases(self, rule: Rule, indexes: Sequence[_Index]) -> list[Case]:
        """Return the cases that the rule is for."""
        globs = rule.names.get("case", ("*",))
        named = {glob: [case for index in indexes for case in index.named(glob)] for glob in globs}
        cases = [case for each in named.values() for case in each]
        for glob in (glob for glob in rule.names.get("case", ()) if not named[glob]):
            meant = next(filter(None, (index.meant_by(glob) for index in indexes)), None)
            if meant and (any(case.id == meant for case in cases) or self._is_another_model(glob)):
                meant = None
            self._note(rule, "case", glob, meant, _ANOTHER_SUITE)
        return cases

    def _add_outputs(self, rule: Rule, cases: Sequence[Case]) -> None:
        outputs: set[str] = set()
        for case in cases:
            own = self._outputs_of(case.model)
            outputs |= own
            if not own:  # a model that is not here yet may have any of them
                return
        names = Names(outputs)
        for glob in (glob for glob in rule.outputs if not names.matching(glob)):
            meant = names.meant_by(glob)
            if rule.is_for_one_case and not any(map(rule.covers, outputs)):
                meant = meant or "' or '".join(sorted(outputs))
            self._note(rule, "output", glob, None if meant and rule.covers(meant) else meant, _ANOTHER_SUITE)

    def _is_another_model(self, glob: str) -> bool:
        in_the_zoo = any(matches(entry.name, [glob]) for entry in zoo.read_index(zoo.SHIPPED_INDEX))
        return in_the_zoo or self._lies_nearby(glob)

    def _lies_nearby(self, name: str) -> bool:
        return any(index.lies_nearby(name) for index in self._indexes)

    def _note(self, rule: Rule, key: str, glob: str, meant: str | None, remedy: str = "") -> None:
        text = f"{rule.source}: no {key} is named '{glob}'."
        if meant and (key == "target" or self._is_for_these_targets(rule)):
            self._misspelt.append(f"{text} Did you mean '{meant}'? {remedy}".rstrip())
        else:
            self._unmatched.append(text)

    def _is_for_these_targets(self, rule: Rule) -> bool:
        globs = rule.names.get("target", ("*",))
        return not self._targets or any(target.is_named_by(glob) for target in self._targets for glob in globs)
