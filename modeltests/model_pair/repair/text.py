"""Put advice and repairs into words, tables and a chart."""

from markupsafe import Markup, escape

from modeltests.common.text import counted
from modeltests.model_pair.records import DECODE_SPEEDUP, ModelQualification
from modeltests.model_pair.repair.records import Search, Trial
from modeltests.reports.html.charts import frame_for, text_at
from modeltests.reports.wording import figure, percent_error

_MOST_NAMED = 4  # nodes in a row; qualify.json has them all


def lines(found: ModelQualification) -> list[str]:
    """Say what was restored, and what that cost in size and speed."""
    search, repair, said = found.search, found.repair, []
    if repair and search and (chosen := search.chosen):
        kept = f"{chosen.kept} of {counted(search.products, 'product')} in low precision"
        said.append(f"the repair restores {counted(len(chosen.nodes), 'node')}, and keeps {kept}")
        sizes = (f"{figure(size / 1e6)} MB for the {name} model" for name, size in repair.bytes.items())
        said.append(f"the size is {', '.join(sizes)}")
        if repair.speedups:
            speedups = (f"{each:.2f} for the {name} model" for name, each in repair.speedups.items())
            said.append(
                f"the speed-up{' of decoding' if DECODE_SPEEDUP in found.metrics else ''} is {', '.join(speedups)}"
            )
    return [*said, repair.outcome] if repair else said


def to_paste(found: ModelQualification) -> dict[str, str]:
    """Give each text that is to be copied as it is, under the words that introduce it."""
    texts = {
        "To make this choice in the quantiser or converter, whose result you must qualify again": found.search.setting
        if found.search
        else "",
        "To search further, and write a model that passes": found.repair_command,
    }
    return {words: text for words, text in texts.items() if text}


def heading(found: ModelQualification) -> str:
    """Name the table of trials. It is empty if there is none."""
    what = "Trials" if found.repair else "Nodes that it helped to restore"
    return f"{what}, on {counted(found.search.samples, 'sample')}" if found.search else ""


def tables(found: ModelQualification) -> dict[str, list[list[str]]]:
    """Give the trials under their heading. Each row of advice names what it restores beyond the row above."""
    if not (search := found.search):
        return {}
    metrics, before = list(search.trials[0].values), list[str]()
    rows = [["Restored", "Products kept", "Error", *metrics]]
    for trial in search.trials:
        if found.repair:
            restored = counted(len(trial.nodes), "node") + (" (chosen)" if trial == search.chosen else "")
        else:
            restored = _some([name for name in trial.nodes if name not in before])
        values = ["-" if (value := trial.values.get(name)) is None else f"{value:.4g}" for name in metrics]
        if not trial.nodes:
            restored = "nothing" if trial is search.trials[0] else "the output's precision"
        rows.append([restored, str(trial.kept), percent_error(trial.error), *values])
        before = trial.nodes
    return {heading(found): rows}


def chart(found: ModelQualification, search: Search) -> Markup:
    """Plot the first metric that the candidate misses against the share of its nodes that stay in low precision."""
    first = search.trials[0].values
    aims = [each for each in found.requirements if each.metric in first]
    if not aims:
        return Markup()
    requirement = min(aims, key=lambda each: (value := first[each.metric]) is not None and each.is_met_by(value))
    known = [(each, value) for each in search.trials if (value := each.values.get(requirement.metric)) is not None]
    most = max(len(each.nodes) for each in search.trials)
    frame = frame_for([requirement.limit, *(value for _, value in known)], most + 1, 40, 226)
    spots = [(frame.x(len(each.nodes)), frame.y(value)) for each, value in known]
    limit = frame.y(requirement.limit)
    parts = [frame.line(spots), f'<line class="limit" x2="100%" y1="{limit}" y2="{limit}"/>']
    parts.append(text_at(2, limit + (-6 if requirement.operator == "<=" else 15), f"required: {requirement}", "start"))
    for (trial, value), (x, y) in zip(known, spots, strict=True):
        title, is_chosen = escape(f"{_kept(trial, search)}: {value:.4g}"), found.repair and trial == search.chosen
        parts.append(f'<circle cx="{x}%" cy="{y}" r="{6 if is_chosen else 4}"><title>{title}</title></circle>')
        if is_chosen:
            parts.append(text_at(x, y - 11, "chosen", "end" if x > 50 else "start"))
    least = 1 - most / max(search.nodes, 1)
    return frame.svg(requirement.metric, ("100% of the nodes kept in low precision", f"{least:.0%}"), parts)


def _kept(trial: Trial, search: Search) -> str:
    return f"{trial.kept} of {counted(search.products, 'product')}, {counted(len(trial.nodes), 'node')} restored"


def _some(nodes: list[str]) -> str:
    more = f" and {len(nodes) - _MOST_NAMED} more in qualify.json" if len(nodes) > _MOST_NAMED else ""
    return ", ".join(nodes[:_MOST_NAMED]) + more
