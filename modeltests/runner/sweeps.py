"""What a model's files say about the results that it gets: its sizes, its phases and the shapes of its data.

A model that cannot be read has none of them, and its own result says why. Each function imports onnx only when it runs.
"""

import logging
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from modeltests.common.errors import CaseError, UserError
from modeltests.options.settings import Settings
from modeltests.suites.case import Case
from modeltests.suites.state.finding import find_state
from modeltests.suites.suite import Suite

if TYPE_CHECKING:
    from modeltests.suites.state.stateful import Stateful

log = logging.getLogger(__name__)

MOST_SHAPES = 8  # of a case's stored data that are timed
_OF_A_CACHE = re.compile("past|total")  # in a dimension's name; a timed prompt starts from an empty cache


def dimensions(case: Case) -> list[str] | None:
    """Name the dimensions of a model's inputs, or give None if it cannot be read."""
    from modeltests.suites.data.data_sets import read_signature
    from modeltests.suites.inputs.sizes import dimension_names

    if case.problem:
        return None
    with suppress(CaseError, OSError):
        names, decoder = dimension_names(read_signature(case.plain_model).inputs), decoder_of(case)
        return [*names, decoder.prompt_dimension] if decoder and decoder.prompt_dimension else names
    return None


def require_dimensions(suites: Sequence[Suite], settings: Settings) -> None:
    """Raise UserError for a name in --dim that no model has. One that is not downloaded yet may have any."""
    wanted, known = dict(settings.dims).keys(), set[str]()
    for suite in suites:
        for case in suite.cases:
            if wanted <= known:
                return
            if (names := dimensions(case if case.remote else suite.obtain([case])[0])) is None:
                return
            known.update(names)
    if unknown := sorted(wanted - known):
        advice = f"Choose from: {', '.join(sorted(known))}." if known else "Leave it out, since none has a named one."
        raise UserError(f"--dim {unknown[0]}: no selected model has a dimension of that name. {advice}")


def warn_of_unused(settings: Settings, used: Iterable[Mapping[str, int]]) -> None:
    """Warn of names in --dim that sized nothing, which a download or a shard shows only after the start."""
    for name in sorted(set(dict(settings.dims)).difference(*used)):
        log.warning("--dim %s changed nothing: no model that ran has that dimension.", name)


def without_data(case: Case) -> Case:
    """Return a case whose inputs are drawn."""
    return replace(case, data_sets=(), fp16=case.fp16 and without_data(case.fp16))


def takes_batches(case: Case, dims: Mapping[str, int]) -> bool:
    """Say whether an input has a first axis that is free, and that `dims` does not fix."""
    from modeltests.suites.data.data_sets import read_signature
    from modeltests.suites.inputs.sizes import batched_inputs, labels

    with suppress(CaseError, OSError):
        signature = read_signature(case.model)
        free = batched_inputs(signature)
        if any(labels(port.type)[0] not in dims for port in signature.inputs if port.name in free):
            return True
        log.warning("%s has a fixed batch size%s, so it is not swept", case.id, " with --dim" if free else "")
    return False


def decoder_of(case: Case) -> "Stateful | None":
    """Describe a model's state, if it is a decoder."""
    with suppress(CaseError, OSError):
        stateful = find_state(case.plain_model, case.state)
        return stateful if stateful and stateful.is_decoder else None
    return None


def prompt_sizes(decoder: "Stateful", dims: Mapping[str, int]) -> tuple[dict[str, int], int | None]:
    """Give those of `dims` that bear on a decoder's phases, and its prompt's length. None is the first data set's."""
    from modeltests.suites.inputs.sizes import Scale

    usual = None if decoder.first == decoder.model else Scale().length  # a file for later steps is given no prompt
    own = {
        name: size for name, size in dims.items() if name == decoder.prompt_dimension or not _OF_A_CACHE.search(name)
    }
    return own, dims.get(decoder.prompt_dimension, usual)


def other_shapes(case: Case) -> dict[int, str]:
    """Name one stored data set, by its place, for each shape but the first's. Of many, take an even spread of sizes."""
    if not case.data_sets:
        return {}
    from modeltests.suites.data.data_sets import open_data_sets, read_signature
    from modeltests.suites.data.values import dims_of

    found: dict[tuple[tuple[int, ...], ...], tuple[int, str]] = {}
    with suppress(CaseError, OSError):
        signature = read_signature(case.model)
        free = [port.name for port in signature.inputs if None in (dims_of(port.type) or ())]
        for place, data in enumerate(open_data_sets(case.data_sets, signature, cast_floats=True) if free else ()):
            inputs = data.inputs()
            found.setdefault(tuple(getattr(inputs.get(name), "shape", ()) for name in free), (place, data.name))
    others = sorted(list(found)[1:], key=lambda shapes: sum(map(math.prod, shapes)))
    steps = MOST_SHAPES - 2
    spread = (others[round(step * (len(others) - 1) / steps)] for step in range(steps + 1)) if others else ()
    return dict(sorted(found[shapes] for shapes in spread))
