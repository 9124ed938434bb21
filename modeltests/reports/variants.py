"""Put the variant of a result into words."""

from collections.abc import Mapping
from typing import Any

_WORDS = {"batch": "batch {}", "timing_mode": "{} timing", "optimisation": "optimisation {}"}


def variant_text(variant: Mapping[str, Any]) -> str:
    """Describe a `Result.variant`, as in "TF32, batch 8, cudnn_conv_algo_search=HEURISTIC"."""
    parts = ["TF32" if variant["tf32"] else "no TF32"] if "tf32" in variant else []
    for key, value in sorted(variant.items()):
        if isinstance(value, Mapping):
            parts += [f"{name}={setting}" for name, setting in value.items()]
        elif key in _WORDS:
            parts.append(_WORDS[key].format(value))
        elif key != "tf32":
            parts.append(f"{key}={', '.join(map(str, value)) if isinstance(value, list) else value}")
    return ", ".join(parts)
