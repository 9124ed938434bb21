"""The environment variables that sway results: how a run records them, and how a later one sets them again."""

import functools
import hashlib
import os
import re
from collections.abc import Mapping

from modeltests.common.text import is_secret

_SWAYS_RESULTS = re.compile(r"ORT_(?!DISABLE_TELEMETRY)|OMP_|NVIDIA_TF32_|CUBLAS_|CUDNN_|CUDA_MODULE_|ALLOW_RELEASED_")
_HIDDEN = "hidden:"


def recorded() -> dict[str, str]:
    """Give those of this process. One that looks like a secret shows only as a hash, so a change still counts."""
    return {name: _shown(name, value) for name, value in sorted(os.environ.items()) if _SWAYS_RESULTS.match(name)}


def restored(earlier: Mapping[str, str]) -> dict[str, str | None] | None:
    """Give what to set, or with None unset, to have these variables again. A hidden value that is gone gives None."""
    current = recorded()
    changed = {name: earlier.get(name) for name in {**current, **earlier} if current.get(name) != earlier.get(name)}
    if any(value and value.startswith(_HIDDEN) for value in changed.values()):
        return None
    return {name: value for name, value in changed.items() if _SWAYS_RESULTS.match(name)}


@functools.cache
def _shown(name: str, value: str) -> str:
    if not is_secret(name, value):
        return value
    # Slow and short, so that a password is neither quickly guessed from it nor proved by it.
    return _HIDDEN + hashlib.pbkdf2_hmac("sha256", os.fsencode(value), os.fsencode(name), 200_000).hex()[:8]
