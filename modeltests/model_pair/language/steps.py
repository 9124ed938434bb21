"""Judge what two decoders answer token by token. The metrics see only the prompt's pass, which reads no cache."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor
from modeltests.backends.session import SessionRequest
from modeltests.model_pair import operators
from modeltests.model_pair.batch_runner import BatchOutputs
from modeltests.model_pair.metrics.tokens import log_probabilities
from modeltests.model_pair.models import BASE, NEW, Side
from modeltests.model_pair.records import ModelQualification
from modeltests.model_pair.samples import batches
from modeltests.model_pair.samples.batches import Batch
from modeltests.model_pair.tasks import RunSteps
from modeltests.suites.state.draws import PROMPT, STEPS
from modeltests.suites.state.finding import find_state, why_not_driven

# Each distance is the variance of the difference between two rows of logits, over that of the base's row.
_ROUNDING = 1e-4  # above what FP16 explains
_COARSE_ROUNDING = 0.25  # likewise, for a base that may round its activations to 8 bits
_LEAST_GROWTH, _STANDARD_ERRORS = 0.1, 3
_MASKED = -100  # a log-probability below this only rules a token out


def judge(found: ModelQualification, sides: list[Side], at_once: BatchOutputs, in_steps: BatchOutputs) -> None:
    """Rule out a go if the base's later steps are wrong, or the models differ more in them than all at once."""
    rows = [_last_rows(batch, in_steps.base) for batch in (at_once.base, at_once.new, in_steps.base, in_steps.new)]
    _judge_rows(found, sides, rows)


def judge_on_seeded_tokens(
    found: ModelQualification, sides: list[Side], models: Sequence[Path], requests: Sequence[SessionRequest]
) -> None:
    """Do the same for decoders whose samples are single calls, such as those that are split or follow an encoder."""
    decoders = [state for state in map(find_state, models) if state and state.is_decoder]
    why = why_not_driven(models[NEW]) or why_not_driven(models[BASE])
    if not (decoders or why):
        return
    are_split = {each.first != each.model for each in decoders}
    if why or len(decoders) < len(models) or len(are_split) > 1 or any(each.one_token for each in decoders):
        remedy = "Give merged decoders with the usual inputs, or keep each beside the file that takes its prompt"
        found.unchecked.append(f"the later steps are not judged, since {why or 'a side takes no prompt'}. {remedy}")
        return
    length = min([PROMPT + STEPS, *(each.context for each in decoders if each.context)])
    tokens = np.random.RandomState(0).randint(decoders[BASE].vocabulary or 2, size=length).tolist()
    logits = []
    for side, model, request in zip(sides, models, requests, strict=True):
        with side.blamed(), side.session() as session:
            session.call(RunSteps(request, model, tokens, session.folder / "steps"))
            logits.append(batches.read(session.folder / "steps"))
    _judge_rows(found, sides, [_bounded_logs(each[way]) for way in ("at_once", "in_steps") for each in logits])


def _judge_rows(found: ModelQualification, sides: list[Side], rows: list[Tensor]) -> None:
    """Judge the base's and the new log-probabilities all at once, which are followed by the two in steps."""
    if len({each.shape for each in rows}) > 1:
        found.failures.append(f"{sides[NEW].name} gives logits of another shape than the base's")
        return
    base, new, base_steps, new_steps = rows
    if np.isnan(base).any() or np.isnan(new).any():
        found.unchecked.append("the later steps are not judged, since the logits of the first samples have NaN")
        return
    drift, before, after = _distance(base, base_steps), _distance(base, new), _distance(base_steps, new_steps)
    remedy = "`modeltests run` on that model names the first wrong step"
    is_coarse = operators.is_quantised(sides[BASE].pair.case.model)
    if not drift.mean() <= (_COARSE_ROUNDING if is_coarse else 4 * _ROUNDING):
        off = f"the base's logits token by token are {_share(drift)} off those that it gives all at once"
        found.unchecked.append(f"{off}, so its cache is wrong. {remedy}")
    elif _has_grown(before + 2 * drift, after):
        off = f"its logits are {_share(after)} off the base's token by token, and {_share(before)} all at once"
        found.failures.append(f"the later steps of {sides[NEW].name} are wrong: {off}. {remedy}")


def _has_grown(allowed: Tensor, distances: Tensor) -> bool:
    """Say whether distances are twice what is allowed, or exceed it by more than chance and a small share."""
    excess = distances - allowed
    chance = _STANDARD_ERRORS * excess.std() / math.sqrt(len(excess))
    return not excess.mean() <= _ROUNDING + min(allowed.mean(), max(chance, _LEAST_GROWTH * allowed.mean()))


def _last_rows(outputs: Batch, like: Batch) -> Tensor:
    """Join the log-probabilities at the last positions of each window, which are those that were also run in steps."""
    (logits,), (steps,) = outputs.values(), like.values()
    last = [batches.item(logits, index)[0, -each.shape[1] :] for index, each in enumerate(steps)]
    return _bounded_logs(np.concatenate(last))


def _bounded_logs(logits: Any) -> Tensor:
    with np.errstate(all="ignore"):
        return np.asarray(np.maximum(log_probabilities(logits), _MASKED))


def _distance(base: Tensor, other: Tensor) -> Tensor:
    return np.asarray((other - base).var(axis=1) / np.maximum(base.var(axis=1), 1e-12))


def _share(distances: Tensor) -> str:
    return f"{math.sqrt(distances.mean()):.1%}"
