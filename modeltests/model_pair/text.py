"""Put the verdict on a candidate model into the words that the console, the page and the summary share."""

import math

from modeltests.common.text import counted
from modeltests.model_pair.records import Metric, ModelQualification, ModelSide, Requirement
from modeltests.model_pair.repair import text as repairs
from modeltests.reports.changes import steps_in_words
from modeltests.reports.speed import PHASE_UNITS, in_unit
from modeltests.reports.wording import figure, paragraphs, percent_error, table

REQUIREMENTS, METRICS = "Requirements", "Metrics"
SAMPLES, OPERATORS = "Samples that differ most", "Operators that differ"
_SHOWN = {True: "holds", False: "fails", None: "undecided"}
_ON_THE_CONSOLE = 3  # rows of the samples
_OPERATORS_ON_THE_CONSOLE = 10


def sides(found: ModelQualification) -> list[str]:
    """Say what was compared."""
    return [f"Base: {_side(found.base)}", f"New: {_side(found.new)}", f"Samples: {found.source}"]


def is_of_decoders(found: ModelQualification) -> bool:
    """Say whether the samples were windows of tokens."""
    return "base_perplexity" in found.metrics


def problems(found: ModelQualification) -> list[str]:
    """List what rules out a go, whatever the metrics say."""
    return list(map(_sentence, found.failures + found.unchecked))


def notes(found: ModelQualification) -> list[str]:
    """List what else a reader must know."""
    example = "kl_divergence<=0.1" if is_of_decoders(found) else "cosine>=0.99"
    advice = [] if found.requirements else [f'set a gate with --require, as in --require "{example}"']
    return list(map(_sentence, found.notes + advice + repairs.lines(found)))


def next_steps(found: ModelQualification) -> dict[str, str]:
    """Say what to do about a no-go, and how to keep a repair. A step may come with a text to paste."""
    steps, failed = [], [each for each in found.requirements if each.holds is False]
    if found.failures or not all(each.is_on_speed for each in failed):
        steps.append(_for_wrong_answers(found))
    if any(each.is_on_speed for each in failed):
        where = f'Look for added or unfused nodes under "{OPERATORS}", or try' if found.operators else "Try"
        steps.append(f"The new {found.subject} is too slow. {where} another target with -e.")
    return dict.fromkeys(steps, "") | repairs.to_paste(found)


def speeds(found: ModelQualification) -> list[tuple[str, str, float, float]]:
    """List what was timed, each with its unit and the figures of the two sides."""
    base, new = found.base, found.new
    if base.latency_ms and new.latency_ms:
        return [("Latency", "ms", base.latency_ms, new.latency_ms)]
    return [
        (phase.capitalize(), PHASE_UNITS[phase], in_unit(phase, ms), in_unit(phase, new.phases_ms[phase]))
        for phase, ms in base.phases_ms.items()
    ]


def tables(found: ModelQualification) -> dict[str, list[list[str]]]:
    """Give each table that has any rows under its heading, with its header first."""
    decided = [
        [str(each), _SHOWN[each.holds], _why(each, found.metrics.get(each.metric))] for each in found.requirements
    ]
    metrics = [[name, *_figures(each), each.meaning] for name, each in found.metrics.items()]
    samples = [[each.name, percent_error(each.error), each.what] for each in found.differing]
    every = {
        REQUIREMENTS: [["Requirement", "Verdict", "Why"], *decided],
        **repairs.tables(found),
        METRICS: [["Metric", "Value", "95% interval", "Meaning"], *metrics],
        SAMPLES: [["Sample", "Error", "Change"], *samples],
        OPERATORS: _operators(found),
    }
    return {heading: rows for heading, rows in every.items() if rows[1:]}


def render(found: ModelQualification) -> str:
    """Return the text for the console, which ends with the verdict."""
    every = tables(found)
    brief = [f"{SAMPLES}:\n{table(every[SAMPLES][: 1 + _ON_THE_CONSOLE])}"] if SAMPLES in every else []
    if rows := every.get(OPERATORS):
        left_out = len(rows) - 1 - _OPERATORS_ON_THE_CONSOLE
        more = f"\nThe page has {left_out} more." if left_out > 0 else ""
        brief.append(f"{OPERATORS}:\n{table(rows[: 1 + _OPERATORS_ON_THE_CONSOLE])}{more}")
    brief += [f"{heading}:\n{table(rows)}" for heading, rows in repairs.tables(found).items()]
    brief.append(steps_in_words(next_steps(found)))
    metrics = table([row[:-1] for row in every.get(METRICS, [])])
    remarks, verdict = "\n".join(notes(found) + problems(found)), found.verdict.line
    return paragraphs("\n".join(sides(found)), metrics, *brief, table(every.get(REQUIREMENTS, [])), remarks, verdict)


def _for_wrong_answers(found: ModelQualification) -> str:
    if found.new.build:
        return "Keep the base build. To learn which build is right, qualify without --samples, --text and --require."
    if found.repair:
        return "Quantise or convert less of the model, or require less."
    if found.search:
        return "Keep the nodes that it helped to restore in the base's precision."
    if found.repair_command:
        return "Keep more of the new model in the base's precision."
    return "Find where the two models part: modeltests explain NEW.onnx --against BASE.onnx names the first wrong node."


def _operators(found: ModelQualification) -> list[list[str]]:
    header = ["Operator"]
    if any(each.stored for each in found.operators):
        header += ["Base has", "New has"]
    if any(each.ran for each in found.operators):
        header += ["Base ran", "New ran"]
    return [header, *([each.operator, *map(str, each.stored + each.ran)] for each in found.operators)]


def _side(side: ModelSide) -> str:
    latency = f", {figure(side.latency_ms)} ms" if side.latency_ms else ""
    latency += "".join(f", {figure(in_unit(phase, ms))} {PHASE_UNITS[phase]}" for phase, ms in side.phases_ms.items())
    counts = ", ".join(f"{counted(count, 'node')} on {name}" for name, count in side.placement.items())
    placement = f" ({counts})" if len(side.placement) > 1 else ""
    build = f" with {side.build}" if side.build else ""
    return f"{side.model} on {side.target}{build}{latency}{placement}; {side.environment}"


def _why(requirement: Requirement, metric: Metric | None) -> str:
    if not metric or metric.value is None:
        return "it could not be measured" if not metric else "the samples give it no value"
    value, interval = _figures(metric, requirement.limit)
    text = f"it lies {interval}" if metric.low is None else f"it lies from {interval}"
    if metric.too_few:
        text = f"it is {value} on {counted(metric.count, 'sample')}, which is too few for an interval"
    if requirement.holds is not None:
        return text
    unit, remedy = ("rounds", " (--max-rounds)") if requirement.is_on_speed else ("samples", "")
    if not requirement.needed:
        return f"{text}; no number of {unit} like these would decide a limit this close"
    outcome = "holds" if requirement.is_met_by(metric.value) else "fails"
    return f"{text}; about {requirement.needed} {unit}{remedy} are needed to show that it {outcome}"


def _figures(metric: Metric, *limits: float) -> tuple[str, str]:
    """Write a value and its interval, with enough digits to tell the ends apart, and from any limit."""
    if metric.value is None:
        return "-", "-"
    known = {each for each in (metric.low, metric.high, *limits) if each is not None}
    closest = min((abs(one - other) for one in known for other in known - {one}), default=math.inf)
    digits = next((n for n in range(4, 9) if closest >= 2 * abs(metric.value) * 10 ** (1 - n)), 9)
    value, low, high = ("?" if x is None else f"{x:.{digits}g}" for x in (metric.value, metric.low, metric.high))
    if metric.too_few:
        return value, "too few samples"
    return value, "anywhere" if metric.low is None and metric.high is None else f"{low} to {high}"


def _sentence(text: str) -> str:
    return f"{text[0].upper() if text.split()[0].isalpha() else text[0]}{text[1:].rstrip('.')}."
