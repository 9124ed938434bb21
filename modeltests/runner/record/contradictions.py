"""Refuse a recording that contradicts a stored data set, since no build could then pass both."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from modeltests.accuracy.comparing.outputs import check_outputs
from modeltests.common.errors import CaseError
from modeltests.results.tolerances import Tolerances
from modeltests.suites.data.data_sets import DataSet, in_float_types, open_data_sets, read_signature
from modeltests.suites.data.layout import holds_outputs


def require_agreement(model: Path, made: Sequence[Path], stored: Sequence[Path], tolerances: Tolerances) -> None:
    """Raise CaseError if a stored data set has the inputs of a new one, and outputs that the new one would fail."""
    signature = read_signature(model)
    by_inputs: dict[str, list[DataSet]] = {}
    for data in open_data_sets([path for path in stored if holds_outputs(path, model)], signature):
        with suppress(CaseError):  # a run says what is wrong with it
            by_inputs.setdefault(_fingerprint(data.inputs()), []).append(data)
    if not by_inputs:
        return
    for new in open_data_sets(made, signature):
        for old in by_inputs.get(_fingerprint(new.inputs()), ()):
            recorded = new.outputs()
            expected = {name: value for name, value in old.outputs().items() if name in recorded}
            ports = [port for port in signature.outputs if port.name in expected]
            actual = in_float_types({name: recorded[name] for name in expected}, ports)
            checks = check_outputs(old.name, in_float_types(expected, ports), actual, tolerances, summarise=False)
            if wrong := [check for check in checks if not check.passed]:
                raise CaseError(
                    f"{old.folder} has other outputs for the same inputs ({wrong[0].name}: {wrong[0].message}). "
                    "If those are outdated, delete its output files. Or record into another folder with -o."
                )


def _fingerprint(value: Any) -> str:
    """Hash inputs by their values, whichever form of file held them."""
    if isinstance(value, dict):
        return str(sorted((str(key), _fingerprint(item)) for key, item in value.items()))
    if isinstance(value, list):
        return str(list(map(_fingerprint, value)))
    array = np.asarray(value)
    content = str(array.tolist()).encode() if array.dtype.kind in "OU" else array.tobytes()
    return f"{array.shape} {hashlib.sha256(content).hexdigest()}"
