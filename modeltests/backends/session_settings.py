"""The settings of a session that users may give, checked before any model loads.

ONNX Runtime takes any config entry and ignores those that it does not know, so only a table can catch a mistyped one.
No key in the tables names a file, which is what makes them safe in a model list.
"""

import re
from collections.abc import Iterable, Mapping

from modeltests.backends.option_table import Reader, integer, one_of
from modeltests.common.errors import suggestion

UNCHECKED = "+"  # before a config entry or a provider option that our tables lack
WHOLE_PROCESS = "session.set_denormal_as_zero"  # a process's first session decides it for all the later ones
NO_FALLBACK = "session.disable_cpu_ep_fallback"

Setting = tuple[str, str]
_SWITCHES = {"1": "1", "true": "1", "on": "1", "0": "0", "false": "0", "off": "0"}


def _switch(text: str) -> str:
    if text.lower() not in _SWITCHES:
        raise ValueError("expected 1 or 0")
    return _SWITCHES[text.lower()]


def _enum(*members: str) -> Reader:
    """Make a reader of an enum's member, which may also be spelt as in Python: ExecutionMode.ORT_PARALLEL."""
    return lambda text: one_of(*members)(text.lower().rpartition(".")[2].removeprefix("ort_"))


def _like(pattern: str, expected: str) -> Reader:
    def read(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"expected {expected}")
        return text

    return read


ATTRIBUTES: dict[str, Reader] = {
    "intra_op_num_threads": integer(most=4096),
    "inter_op_num_threads": integer(most=4096),
    "execution_mode": _enum("sequential", "parallel"),
    "execution_order": _enum("default", "priority_based", "memory_efficient"),
    "enable_cpu_mem_arena": _switch,
    "enable_mem_pattern": _switch,
    "enable_mem_reuse": _switch,
    "use_deterministic_compute": _switch,
    "log_severity_level": integer(most=4),
    "log_verbosity_level": integer(),
}
_SWITCH_ENTRIES = f"""
    session.disable_prepacking session.prepack.enable_parallel session.use_env_allocators
    session.use_device_allocator_for_initializers session.intra_op.allow_spinning session.inter_op.allow_spinning
    session.force_spinning_stop session.disable_quant_qdq session.disable_double_qdq_remover
    session.disable_qdq_constant_folding session.enable_quant_qdq_cleanup session.enable_dq_matmulnbits_fusion
    session.qdqisint8allowed session.x64quantprecision session.disable_aot_function_inlining
    session.strict_shape_type_inference session.allow_released_opsets_only session.use_ort_model_bytes_directly
    session.use_ort_model_bytes_for_initializers session.enable_saved_runtime_optimizations
    session.disable_model_compile session.fail_on_suboptimal_compiled_model optimization.enable_gelu_approximation
    optimization.enable_cast_chain_elimination mlas.enable_gemm_fastmath_arm64_bfloat16 mlas.disable_kleidiai
    mlas.use_lut_gemm ep.share_ep_contexts {WHOLE_PROCESS} {NO_FALLBACK}
"""
ENTRIES: dict[str, Reader] = {
    **dict.fromkeys(_SWITCH_ENTRIES.split(), _switch),
    "session.dynamic_block_base": integer(),
    "session.intra_op.spin_duration_us": integer(),
    "session.inter_op.spin_duration_us": integer(),
    "session.intra_op.spin_backoff_max": integer(),
    "session.inter_op.spin_backoff_max": integer(),
    "session.intra_op_thread_affinities": _like(r"\d+([-,;]\d+)*", "processors for each thread, such as 1,2;3-4"),
    "session.graph_optimizations_loop_level": integer(most=2),
    "session.qdq_matmulnbits_accuracy_level": integer(most=4),
    "optimization.constant_folding_max_output_size_in_bytes": integer(most=2**63 - 1),
    "optimization.disable_specified_optimizers": _like(r"\w+([,;]\w+)*", "the names of optimisers"),
}
_KNOWN = ATTRIBUTES | ENTRIES
_ONE_FILE = "every session would write the same file"
_PROFILES = "modeltests profiles sessions itself, to see where their nodes run"
_RESERVED = {
    "graph_optimization_level": "use --optimisation",
    "optimized_model_filepath": _ONE_FILE,
    "enable_profiling": _PROFILES,
    "profile_file_prefix": _PROFILES,
    "session.record_ep_graph_assignment_info": "modeltests needs it, to see where nodes run",
    "ep.context_enable": "use --ep-context on",
    "ep.context_file_path": "use --ep-context on",
}


def read_setting(key: str, value: str, *, in_a_list: bool = False) -> Setting:
    """Check a setting, and return it with its value in one spelling. Raises ValueError, with the remedy."""
    name = key.removeprefix(UNCHECKED)
    if name in _RESERVED:
        raise ValueError(f"{name} cannot be set: {_RESERVED[name]}")
    if in_a_list and (name == WHOLE_PROCESS or (name != key and name not in _KNOWN)):
        why = "it holds for a whole process" if name == WHOLE_PROCESS else "an unchecked entry could name a file"
        raise ValueError(f"a model list cannot set {name}, since {why}. Give it with --session")
    if name in _KNOWN:
        try:
            return name, _KNOWN[name](value)
        except ValueError as error:
            raise ValueError(f"{name}: {error}, not '{value}'") from None
    if value.startswith("{"):
        raise ValueError(f'{name} holds a table. Put a key with dots in quotes: "session.disable_prepacking" = 1')
    if name != key and "." in name and value:
        return key, {"True": "1", "False": "0"}.get(value, value)
    unchecked = f"--session takes a newer config entry unchecked, with {UNCHECKED} before its key"
    raise ValueError(f"there is no session setting '{name}'. {suggestion(name, _KNOWN)} {unchecked}")


def merged(settings: Iterable[Setting]) -> dict[str, str]:
    """Return checked settings as a session gets them. Of two for one key, the later wins."""
    return dict(sorted({key.removeprefix(UNCHECKED): value for key, value in settings}.items()))


def as_given(settings: Mapping[str, str]) -> list[Setting]:
    """Undo `merged`, for a command line."""
    return [(key if key in _KNOWN else UNCHECKED + key, value) for key, value in settings.items()]


def attributes_of(settings: Mapping[str, str]) -> dict[str, int | tuple[str, str]]:
    """Pick the attributes of SessionOptions. Each is a number, or the names of an enum and of its member."""
    enums = {"execution_mode": ("ExecutionMode", "ORT_"), "execution_order": ("ExecutionOrder", "")}
    return {
        key: (enums[key][0], enums[key][1] + value.upper()) if key in enums else int(value)
        for key, value in settings.items()
        if key in ATTRIBUTES
    }


def entries_of(settings: Mapping[str, str]) -> dict[str, str]:
    """Pick the config entries."""
    return {key: value for key, value in settings.items() if key not in ATTRIBUTES}
