"""Which values of variables may be stored or shown. A name says nothing of a secret, so the harmless are listed."""

import functools
import hashlib
import os
import re
from collections.abc import Mapping

from modeltests.common.text import without_credentials

_SHORTEST_FOUND = 6  # a shorter value would be found in any text
_HIDDEN = re.compile(r"hidden:[0-9a-f]{8}")
_SWITCH = re.compile(r"[0-9]?|true|false|on|off|yes|no", re.IGNORECASE)  # harmless under any name
_PASSWORD = re.compile(r":[^/]*@(?!sha256:)")  # as in a proxy with no scheme
_SETTINGS = re.compile(
    r"""
    ORT_TENSORRT_(
        MAX_PARTITION_ITERATIONS | MIN_SUBGRAPH_SIZE | MAX_WORKSPACE_SIZE | INT8_CALIBRATION_TABLE_NAME | DLA_CORE
        | (ENGINE_|TIMING_|GLOBAL_)?CACHE_(PATH|PREFIX) | AUXILIARY_STREAMS | TACTIC_SOURCES | OP_TYPES_TO_EXCLUDE
        | PROFILE_(MIN|MAX|OPT)_SHAPES | EXTRA_PLUGIN_LIB_PATHS
    )
    | ORT_(INTRA|INTER)_OP_NUM_THREADS | ORT_MIN_SEQ_LEN_(FLASH_ATTENTION_PACKED_QKV|EFFICIENT_ATTENTION_FP32)
    | OMP_(NUM_THREADS|THREAD_LIMIT|WAIT_POLICY|PROC_BIND|PLACES|SCHEDULE|STACKSIZE)
    | CUBLAS_WORKSPACE_CONFIG | CUDNN_(VERSION|PATH|HOME|CONV_WSCAP_DBG) | CUDA_(MODULE_LOADING|VISIBLE_DEVICES)
    | VK_(ICD_FILENAMES|DRIVER_FILES)
    # what a container is given
    | HOME | TMPDIR | PATH | PYTHONPATH | LD_LIBRARY_PATH | LD_PRELOAD | (REQUESTS|CURL)_CA_BUNDLE | HF_ENDPOINT
    | (HTTPS?|ALL|NO)_PROXY | (https?|all|no)_proxy
    | MODELTESTS_(
        CACHE_LIMIT_GB | IMAGE_ID | LOCKS | MACHINE | MIRROR | PARENT_LOCK | RERUN | SPREADS | TARGETS
        | WORKER_CUSTOM_OPS | ZOO_INDEX
    )
    # what an image is built with
    | (BASE|BUILD)_IMAGE | BUILD_(FLAGS|JOBS) | CUDA_IMAGE_VERSION | CMAKE_CUDA_ARCHITECTURES | PIP_(INDEX_URL|CERT)
    """,
    re.VERBOSE,
)


def is_secret(name: str, value: str) -> bool:
    """Say whether a variable's value must be neither stored nor shown: any that is not known to be harmless."""
    if _SWITCH.fullmatch(value):
        return False
    return not _SETTINGS.fullmatch(name) or without_credentials(value) != value or bool(_PASSWORD.search(value))


def is_hidden(value: str) -> bool:
    """Say whether a recorded value is the hash of a secret."""
    return bool(_HIDDEN.fullmatch(value))


def shown_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """Replace each secret value with a hash, so that a change still shows. A second pass changes nothing."""
    return {
        name: _hashed(name, value) if is_secret(name, value) and not is_hidden(value) else value
        for name, value in variables.items()
    }


def without_secrets(text: str, variables: Mapping[str, str]) -> str:
    """Remove from a text the secret values of these variables, and the credentials of its URLs."""
    secrets = (value for name, value in variables.items() if len(value) >= _SHORTEST_FOUND and is_secret(name, value))
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "<hidden>")
    return without_credentials(text)


@functools.cache
def _hashed(name: str, value: str) -> str:
    """Hash a value alike on every machine. It is slow and short, so that a guess is costly and is never proved."""
    return "hidden:" + hashlib.pbkdf2_hmac("sha256", os.fsencode(value), os.fsencode(name), 200_000).hex()[:8]
