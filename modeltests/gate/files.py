"""What `qualify` writes and prints for a suite on two builds: a page, a summary, the JSON and the console's text."""

import json
from dataclasses import replace
from pathlib import Path

from modeltests.common.codec import encode
from modeltests.common.files import write_atomically
from modeltests.gate.pairing import passed_in_both
from modeltests.gate.qualify import Qualification
from modeltests.reports import changes, markdown
from modeltests.reports.html.pages import page
from modeltests.reports.html.report import anchors
from modeltests.reports.html.sweeps import MARKS, sweeps
from modeltests.reports.proof import has_proof, proof_of
from modeltests.reports.speed import PHASE_UNITS, headline_figure
from modeltests.reports.wording import paragraphs
from modeltests.results.changes import LATENCY, MEAN, NOT_CHECKED, Comparison, Effect
from modeltests.results.folder import QUALIFICATION, QUALIFICATION_PAGE, SUMMARY
from modeltests.results.run import FORMAT, needs_attention
from modeltests.results.verdict import GO, Outcome, Verdict
from modeltests.runner.output import SIDES

_SPEED = (LATENCY, MEAN, "placement", "memory")  # the kinds of change that leave the answers as they were


def as_json(comparison: Comparison) -> str:
    """Return the text of qualify.json."""
    return json.dumps({"format": FORMAT, "go": not comparison.exit_code, **encode(comparison)}, indent=1)


def as_text(found: Qualification) -> str:
    """Return the text for the console, which ends with the verdict."""
    details = changes.details(found.comparison, QUALIFICATION_PAGE)
    return paragraphs(details, changes.steps_in_words(next_steps(found)), _verdict(found).line)


def write_verdict(found: Qualification, folder: Path) -> None:
    """Write the page, the summary and the JSON."""
    verdict, steps = _verdict(found), next_steps(found)
    timed = [
        (name, result.updated(target=f"{result.target}, {side}"))
        for side, run in zip(SIDES, (found.base, found.new), strict=True)
        for name, result in run.named()
        if result.timing
    ]
    links = {
        (result.suite, result.label, result.target): f"new/report.html#{anchor}"
        for anchor, result in zip(anchors(found.new), found.new.results, strict=True)
        if needs_attention(result)
    }
    html = page(
        QUALIFICATION_PAGE,
        Path(__file__).with_name("templates"),
        found=found,
        verdict=verdict,
        steps=steps,
        links=links,
        proven=[("", name, result, proof_of(result)) for name, result in found.new.named() if has_proof(result)],
        speeds=_speeds(found),
        swept=sweeps(timed),
        lines=sorted({result.target for _, result in timed}),
        marks=MARKS,
    )
    write_atomically(folder / QUALIFICATION_PAGE, html)
    write_atomically(folder / SUMMARY, markdown.render_comparison(found.comparison, verdict, steps))
    write_atomically(folder / QUALIFICATION, as_json(found.comparison).encode())


def next_steps(found: Qualification) -> dict[str, str]:
    """Say what to do about all that stands in the way of a go. A step may come with a command."""
    comparison, steps = found.comparison, {}
    worse = {change.kind for change in comparison.changes if change.effect == Effect.WORSE}
    doubtful = {change.kind for change in comparison.changes if change.effect == Effect.UNDECIDED}
    if worse:
        steps["Keep the base build for the models that are worse."] = ""
    if worse.difference(_SPEED):
        tools = "modeltests explain finds the node that goes wrong, and modeltests bundle packs a bug report"
        steps[f"new/report.html has each failure's errors and log. Then {tools}."] = ""
        named = {(each.suite, each.case, each.target) for each in comparison.changes if each.effect == Effect.WORSE}
        failed = (each for each in found.new.results if (each.suite, each.label, each.target) in named)
        if first := next((each for each in failed if each.reproduce), None):
            steps[f"To try {first.label} on {first.target} again, alone"] = first.reproduce or ""
    if worse:
        steps["If the builds are releases, modeltests bisect finds the one that brought a failure or a slowdown."] = ""
    if worse & {LATENCY, MEAN}:
        steps["If you can afford a slowdown, raise --min-effect above it."] = ""
    if NOT_CHECKED in doubtful:
        steps["Mend what keeps a model from being checked, or excuse it with a skip or xfail rule in --skips."] = ""
    if doubtful & {LATENCY, MEAN}:
        steps["To decide a timing, raise --max-rounds or --time-budget, or use a quieter machine."] = ""
    if comparison.verdict.outcome is Outcome.NOTHING_SHOWN:
        steps["Check the suite, -k and -e. base/report.html says why no model passed."] = ""
    return steps


def _verdict(found: Qualification) -> Verdict:
    return replace(found.comparison.verdict, headlines=GO)


def _speeds(found: Qualification) -> list[tuple[str, str, float, float]]:
    """List each timed pair's name, unit and two figures, with the largest slowdown first."""
    names, rows = {result.key: name for name, result in found.new.named()}, []
    for old, now in passed_in_both(found.base, found.new):
        before, after = old.result, now.result
        if before.timing and after.timing:
            name, unit = f"{names[after.key]} on {after.target}", PHASE_UNITS.get(after.phase or "", "ms")
            gain = before.timing.latency_ms.median / after.timing.latency_ms.median
            rows.append((gain, (name, unit, headline_figure(before), headline_figure(after))))
    return [row for _, row in sorted(rows)]
