"""Which of a suite's cases a user asked for."""

from collections.abc import Sequence
from dataclasses import dataclass

from modeltests.common.ranges import opset_range, within
from modeltests.common.text import matches
from modeltests.results.old_names import gtest_name, split_gtest_name
from modeltests.suites import model_file
from modeltests.suites.case import Case


@dataclass(frozen=True)
class Filters:
    """Conditions on a case, which must meet all that are set. A fact that is not known meets none."""

    tags: tuple[str, ...] = ()  # one of them is enough
    opset: str | None = None
    min_bytes: int | None = None
    max_bytes: int | None = None

    def keep(self, case: Case) -> bool:
        """Say whether a case meets the conditions."""
        if self.tags and not any(matches(_plain(tag), map(_plain, self.tags)) for tag in case.tags):
            return False
        if case.problem:  # it may be one that was meant
            return True
        if self.opset and not within(case.opset or model_file.opset(case.model), opset_range(self.opset)):
            return False
        if self.min_bytes is None and self.max_bytes is None:
            return True
        size = case.size()
        return size is not None and (self.min_bytes or 0) <= size and (self.max_bytes is None or size <= self.max_bytes)


def is_named(case: Case, patterns: Sequence[str], target: str | None = None) -> bool:
    """Say whether a pattern matches a case's id or former id, or its gtest name on `target` (on any, if None)."""
    if matches(case.id, patterns) or (case.former_id and matches(case.former_id, patterns)):
        return True
    return any(
        matches(gtest_name("", case.test_path), [rest])
        and (target is None or matches(gtest_name(target, "")[:-1], [provider]))
        for provider, rest in filter(None, map(split_gtest_name, patterns))
    )


def _plain(tag: str) -> str:
    return tag.replace("-", " ").replace("_", " ")
