"""Which of a suite's cases a user asked for."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from modeltests.common.errors import UserError, suggestion
from modeltests.common.ranges import opset_range, within
from modeltests.common.text import matches
from modeltests.old_harness.names import gtest_name, split_gtest_name
from modeltests.suites import model_file
from modeltests.suites.case import Case


@dataclass(frozen=True)
class Filters:
    """Conditions on a case, which must meet all that are set. One whose opset or size is not known is kept."""

    tags: tuple[str, ...] = ()  # one of them is enough
    opset: str | None = None
    min_bytes: int | None = None
    max_bytes: int | None = None

    def keep(self, case: Case) -> bool:
        """Say whether a case meets the conditions."""
        if self.tags and not _has_tag(case, self.tags):
            return False
        if case.problem:  # it may be one that was meant
            return True
        if self.opset:
            opset = case.opset or model_file.opset(case.model)
            if opset is not None and not within(opset, opset_range(self.opset)):
                return False
        if self.min_bytes is None and self.max_bytes is None:
            return True
        size = case.size()
        return size is None or ((self.min_bytes or 0) <= size and (self.max_bytes is None or size <= self.max_bytes))


def require_matches(cases: Sequence[Case], patterns: Sequence[str], tags: Sequence[str]) -> None:
    """Raise UserError for each pattern and tag that matches none of these cases."""
    ids, problems = {case.id.casefold(): case.id for case in cases}, []
    for pattern in patterns:
        if pattern.casefold() not in ids and not any(is_named(case, [pattern]) for case in cases):
            ending = [name for name in ids if name.endswith(f"/{pattern.casefold()}")]
            near = ending or get_close_matches(pattern.casefold(), ids, n=1)
            remedy = f"Did you mean '{ids[near[0]]}'?" if near else "It must match a whole id: see 'modeltests list'."
            problems.append(f"-k {pattern} matches no case. {remedy}")
    for tag in tags:
        if not any(_has_tag(case, [tag]) for case in cases):
            known = sorted({own for case in cases for own in case.tags})
            remedy = suggestion(tag, known) if known else "Only the zoo and model lists have tags."
            problems.append(f"--tag {tag} matches no case. {remedy}")
    if problems:
        raise UserError("\n".join(problems))


def require_targets(cases: Sequence[Case], patterns: Sequence[str], targets: Sequence[str]) -> None:
    """Raise UserError for a gtest name that picks some of these cases, but on none of these targets."""
    for pattern in filter(split_gtest_name, patterns):
        named = [case for case in cases if is_named(case, [pattern])]
        if named and not any(is_named(case, [pattern], target) for case in named for target in targets):
            raise UserError(f"-k {pattern} is for another target than {', '.join(targets)}. Name that one with -e.")


def is_named(case: Case, patterns: Sequence[str], target: str | None = None) -> bool:
    """Say whether a pattern matches a case's id or former id, or its gtest name on `target` (on any, if None)."""
    if matches(case.id, patterns) or (case.former_id and matches(case.former_id, patterns)):
        return True
    return any(
        matches(gtest_name("", case.test_path), [rest])
        and (target is None or matches(gtest_name(target, "")[:-1], [provider]))
        for provider, rest in filter(None, map(split_gtest_name, patterns))
    )


def without_folders_above(path: str, suite: str, spec: str) -> list[str]:
    """List the ways to read a path: whole, and then less each start of it that leads to the suite's folder."""
    parts = [part for part in posixpath.normpath(path).casefold().split("/") if part not in ("", "..")]
    readings = ["/".join(parts)]
    for count in range(1, len(parts)):
        start = "/".join(parts[:count])
        if start == suite.casefold() or spec.casefold().endswith(f"/{start}"):
            readings.append("/".join(parts[count:]))
    return readings


def is_at_path(case: Case, readings: Sequence[str]) -> bool:
    """Say whether a path, as `without_folders_above` reads it, leads to a case's model or to the model's own folder."""
    ending = "/model.onnx" if case.model.name.lower() == "model.onnx" else ".onnx"
    if matches(case.id, readings) or matches(case.id + ending, readings):
        return True
    model, path = str(case.model).casefold(), readings[0]
    is_long_enough = path.removesuffix(ending).count("/") >= case.id.count("/") and path != "model.onnx"
    return is_long_enough and any(each.endswith(f"/{path}") for each in (model, model.removesuffix(ending)))


def _has_tag(case: Case, globs: Sequence[str]) -> bool:
    return any(matches(_plain(tag), map(_plain, globs)) for tag in case.tags)


def _plain(tag: str) -> str:
    return tag.replace("-", " ").replace("_", " ")
