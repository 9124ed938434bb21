"""What `modeltests explain` prints."""

import math

from modeltests.common.text import counted
from modeltests.debug.explain.tasks import Explanation
from modeltests.reports.wording import paragraphs, table

_MOST_ROWS = 30
_CONCLUSIONS = {
    "node": "The first node that goes wrong is {node} ({op_type}). It is wrong even on the reference's own inputs.",
    "overflow": "FP16 overflows at {node} ({op_type}). Even on the reference's own inputs, its output is not finite.",
    "rounding": "No node is wrong on the reference's inputs, so small errors have accumulated. "
    "The error first grows too large at {node} ({op_type}).",
    "fusion": "The fault vanishes when every tensor is exposed, as a fusion would. "
    "Bisection narrows it to {listed}, starting at {node} ({op_type}).",
    "error": "The reference runs, and the target gives an error. Bisection narrows it to {listed}, "
    "starting at {node} ({op_type}).",
    "base": "The base build is the wrong one. To cut out its fault, explain that build with --python.",
    "data": "No node goes wrong: the target agrees with the reference, and both differ from the stored outputs. "
    "Suspect the stored data, or name the model that they came from with --against.",
    "steps": "No node goes wrong on a data set. The fault shows only as the model carries its state from step to step.",
    "none": "Nothing to explain: the target agrees with the reference on every data set.",
    "unknown": "No node was found: the tensors that both models have agree, or the fault did not come again.",
}


def render(found: Explanation) -> str:
    """Return the text: the mismatch, how the error grows, the conclusion, and how to reproduce it."""
    conclusion = _CONCLUSIONS[found.cause].format(node=found.node, op_type=found.op_type, listed=", ".join(found.nodes))
    if found.finding:
        conclusion = f"The first node that goes wrong is {found.node} ({found.op_type}): {found.finding}."
    if found.also:
        conclusion += f"\nWrong by themselves too: {', '.join(found.also)}."
    parts = [": ".join(filter(None, [found.data_set, found.mismatch])) if found.mismatch else "", _growth(found)]
    if 0 < (shared := len(found.growth)) < found.tensors:
        parts.append(f"Only {shared} of {found.tensors} tensors are in both models, so the fault may lie just before.")
    parts.append(conclusion)
    if found.right:
        parts.append(f"The independent answer agrees with the {found.right} build.")
    if found.reproduce:
        parts.append(f"A model of {counted(found.sub_model_nodes or 0, 'node')} still fails:\n  {found.reproduce}")
    return paragraphs(*parts)


def _growth(found: Explanation) -> str:
    """Tabulate the nodes at which the error at least doubles, with the node at fault and the last one."""
    rows, highest = list[list[str]](), 0.0
    for step in found.growth:
        error = math.inf if step.error is None else step.error
        mark = "<--" if step.tensor == found.tensor else ""
        if (error > 2 * highest and len(rows) < _MOST_ROWS) or mark or step is found.growth[-1]:
            rows.append([step.node, step.op_type, _figure(step.error), _figure(step.own_error), mark])
            highest = max(highest, error)
    return table([["node", "operator", "error", "on its own", ""], *rows]) if rows else ""


def _figure(error: float | None) -> str:
    return "not finite" if error is None else f"{error:.1e}"
