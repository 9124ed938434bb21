"""summary.md: the verdict and the failures, short enough for a CI system's summary page or a pull request."""

import re
from collections import Counter
from collections.abc import Iterable

from modeltests.common.text import counted, printable
from modeltests.reports import changes
from modeltests.reports.speed import in_a_users_terms
from modeltests.reports.wording import UNUSED, describe, unused_files
from modeltests.results.changes import LATENCY, Change, Comparison
from modeltests.results.records import Result, Status
from modeltests.results.run import Run, needs_attention
from modeltests.results.verdict import Verdict

_MOST_FAILURES = 25
_MOST_ROWS = 60
_MOST_CHANGES, _MOST_PROFILES = 30, 10
_SIGNATURE = "<!-- modeltests -->"
_LONGEST_MESSAGE = 600
_AMBER = "\N{LARGE ORANGE CIRCLE}"  # Markdown has no colours


def render(run: Run) -> bytes:
    """Return the summary of a run."""
    named = run.named()
    failed = [(name, result) for name, result in named if needs_attention(result)]
    failed.sort(key=lambda each: not each[1].failed)
    machines = dict.fromkeys(map(describe, run.environments.values()))
    tables = "\n\n".join(filter(None, [_matrix(run), _excused(named)]))
    sections = _against(run.baseline) if run.baseline else [_bullets(machines), _counts(run.results)]
    sections += [_failure(name, result) for name, result in failed[:_MOST_FAILURES]]
    if len(failed) > _MOST_FAILURES:
        sections.append(f"{counted(len(failed) - _MOST_FAILURES, 'more failure')}: see report.html.")
    if unused := unused_files(run):
        sections += [UNUSED, _bullets(unused)]
    sections.append(_folded("All results", tables) if run.baseline else tables)
    return _document(_headline(run.verdict), sections)


def render_comparison(comparison: Comparison, verdict: Verdict, steps: dict[str, str]) -> bytes:
    """Return the summary of two builds."""
    return _document(_headline(verdict), [*_against(comparison, "qualify.html"), *_next_steps(steps)])


def render_tables(
    verdict: Verdict, lines: list[str], tables: dict[str, list[list[str]]], steps: dict[str, str]
) -> bytes:
    """Return a summary of a list and of tables under their headings. The first row of each is its header."""
    sections = [f"### {_escaped(heading)}\n\n{_table(rows[0], rows[1:])}" for heading, rows in tables.items()]
    return _document(_headline(verdict), [_bullets(lines), *_next_steps(steps), *sections])


def _next_steps(steps: dict[str, str]) -> list[str]:
    items = [f"{_bullets([words])}:\n\n{_fenced(text)}" if text else _bullets([words]) for words, text in steps.items()]
    return ["### What to do next", *items] if steps else []


def _fenced(code: str) -> str:
    fence = "`" * max(3, *(len(ticks) + 1 for ticks in re.findall("`*", code)))
    return f"{fence}sh\n{printable(code)}\n{fence}"


def _headline(verdict: Verdict) -> str:
    return f"{verdict.line} {_AMBER}" if verdict.outcome.tone == "warn" else verdict.line


def _marked(text: str, result: Result) -> str:
    return f"{text} {_AMBER}" if result.status is Status.UNCHECKED else text


def _document(title: str, sections: list[str]) -> bytes:
    return ("\n\n".join([f"{_SIGNATURE}\n## {_escaped(title)}", *filter(None, sections)]) + "\n").encode()


def _counts(results: list[Result]) -> str:
    counts = Counter((result.target, result.status) for result in results)
    statuses = [status for status in Status if any(status is seen for _, seen in counts)]
    targets = dict.fromkeys(target for target, _ in counts)
    rows = [[target, *(str(counts[target, status] or "") for status in statuses)] for target in targets]
    return _table(["Target", *(status.value for status in statuses)], rows)


def _failure(name: str, result: Result) -> str:
    message = result.message
    if len(message) > _LONGEST_MESSAGE:
        message = message[:_LONGEST_MESSAGE] + "..."
    heading = _marked(f"### {result.status.value}: {_escaped(name)} on {_escaped(result.target)}", result)
    text = f"{heading}\n\n{_escaped(message)}"
    return f"{text}\n\n{_fenced(result.reproduce)}" if result.reproduce else text


def _matrix(run: Run) -> str:
    if len(models := run.by_model()) > _MOST_ROWS:
        return ""
    targets = run.targets
    rows = [[name, *(_cell(row[each]) if each in row else "" for each in targets)] for name, row in models.items()]
    return _table(["Model", *targets], rows)


def _cell(result: Result) -> str:
    if needs_attention(result):
        return _marked(result.status.value.upper(), result)
    if timing := result.timing:
        speed = in_a_users_terms(result) if result.phase else f"{timing.latency_ms.median:.3g} ms"
        return f"{speed} (unstable)" if timing.unstable else speed
    return result.status.value


def _against(comparison: Comparison, page: str = "report.html") -> list[str]:
    """Write the sections that say what changed, and what got slower."""
    builds = [*(f"Base: {each}" for each in comparison.base), *(f"New: {each}" for each in comparison.new)]
    every = changes.listed(comparison)
    shown = every[:_MOST_CHANGES]
    rows = [
        [effect.upper() if effect == "worse" else effect, name, each.target, _what_changed(each)]
        for effect, name, each in shown
    ]
    sections = [_bullets(builds), _table(["Verdict", "Model", "Target", "Change"], rows) or "Nothing changed."]
    if more := len(every) - len(shown):
        sections.append(f"{more} more are in {page}.")
    slower = [(name, each.target, each.profile) for _, name, each in shown if each.profile]
    for name, target, profile in slower[:_MOST_PROFILES]:
        sections += [
            f"### What got slower in {_escaped(name)} on {_escaped(target)}",
            _table(changes.PROFILE_HEADER, changes.cost_rows(profile)),
            _bullets(changes.remarks(profile)),
        ]
    steady = [[each.case, each.target, each.text] for each in comparison.unchanged if each.kind == LATENCY]
    title = f"{counted(len(steady), 'timing')} not worse"
    table = _table(["Model", "Target", "Latency"], steady[:_MOST_ROWS])
    if more := len(steady[_MOST_ROWS:]):
        table += f"\n\n{more} more are in {page}."
    return [*sections, _folded(title, table)]


def _folded(title: str, content: str) -> str:
    return content and f"<details><summary>{title}</summary>\n\n{content}\n\n</details>"


def _what_changed(change: Change) -> str:
    text = f"{change.kind}: {changes.abridged(change.text, _LONGEST_MESSAGE)}"
    return f"{text}. Cause: {change.cause}" if change.cause else text


def _excused(named: list[tuple[str, Result]]) -> str:
    rows = [
        [name, result.target, result.status.value, result.message[-_LONGEST_MESSAGE:]]
        for name, result in named
        if not needs_attention(result) and result.status is not Status.PASS
    ]
    text = _table(["Excused", "Target", "Status", "Reason"], rows[:_MOST_ROWS])
    if len(rows) > _MOST_ROWS:
        text += f"\n\n{len(rows) - _MOST_ROWS} more: see report.html."
    return text


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {_escaped(line)}" for line in lines)


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [map(_escaped, header), ["---"] * len(header), *(map(_escaped, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""


def _escaped(text: str) -> str:
    """Escape text with entities, which every flavour of Markdown reads. Not all of them read backslashes."""
    marks = r"[\\`*\[\]<>|&~$#@!]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(marks, lambda found: f"&#{ord(found[0])};", " ".join(printable(text).split()))
