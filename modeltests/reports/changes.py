"""A comparison of two runs, as text."""

from modeltests.common.errors import ExitCode
from modeltests.common.moved import moved_names
from modeltests.common.text import counted, printable
from modeltests.reports.table import table
from modeltests.results.changes import Comparison

_MOST_CHANGES, _LONGEST = 100, 240


def headline(comparison: Comparison, words: tuple[str, str] = ("NOTHING IS WORSE", "WORSE")) -> tuple[str, str]:
    """The verdict in the given words, and the tally behind it."""
    counts = comparison.counts
    if comparison.exit_code is ExitCode.NOTHING_SHOWN:
        return "NOTHING WAS COMPARED", "no case passed in both runs"
    tally = [f"{count} {effect}" for effect, count in counts.items() if count and effect != "note"]
    tally.append(
        f"{counted(comparison.compared, 'pair')} passed in both; {counted(comparison.steady, 'timing')} unchanged"
    )
    doubt = ", AS FAR AS CAN BE TOLD" if counts["inconclusive"] and not counts["worse"] else ""
    return words[bool(counts["worse"])] + doubt, "; ".join(tally)


def render(comparison: Comparison, words: tuple[str, str] = ("NOTHING IS WORSE", "WORSE")) -> str:
    several = len({change.suite for change in comparison.changes}) > 1
    rows = [
        [
            each.effect.upper() if each.effect == "worse" else each.effect,
            each.kind,
            f"{each.suite}: " * several + each.case,
            each.target,
            each.text[:_LONGEST],
        ]
        for each in comparison.changes[:_MOST_CHANGES]
    ]
    more = len(comparison.changes) - len(rows)
    sections = [
        "\n".join([*(f"base: {each}" for each in comparison.base), *(f"new:  {each}" for each in comparison.new)]),
        table(rows) + f"\n{more} more are in the JSON." * bool(more) if rows else "",
        ": ".join(headline(comparison, words)),
    ]
    return printable("\n\n".join(filter(None, sections)))


__getattr__ = moved_names(__name__)
