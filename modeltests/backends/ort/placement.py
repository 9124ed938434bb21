"""Which provider ran which nodes, and for how long."""

from collections import Counter, defaultdict
from typing import Any

import onnx
import onnxruntime

from modeltests.backends.ort import custom_ops
from modeltests.backends.ort.node_times import end_profile, is_kernel, start_profile
from modeltests.backends.session import Placement, SessionRequest, is_compiled
from modeltests.backends.targets import CPU

_COPIES = ("MemcpyFromHost", "MemcpyToHost")  # added by the runtime, so no evidence that a provider did work


def _is_ort(request: SessionRequest) -> bool:
    return request.model.suffix.lower() == ".ort"


def _records_assignments(request: SessionRequest) -> bool:
    """Say whether the runtime will tell where it put each node. For a model in ORT format, its list stays empty."""
    return hasattr(onnxruntime.InferenceSession, "get_provider_graph_assignment_info") and not _is_ort(request)


def _needs_profile(request: SessionRequest) -> bool:
    return request.target.provider != CPU or not _records_assignments(request)


def ask_for(settings: Any, request: SessionRequest) -> None:
    """Make a session that is opened with these settings record where its nodes run."""
    if _records_assignments(request):
        settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    if _needs_profile(request):
        start_profile(settings, request)


def read(session: Any, request: SessionRequest) -> Placement:
    """Report where the session's nodes ran, and each provider's share of the last run."""
    events = end_profile(session) if _needs_profile(request) else []
    kernels = list(filter(is_kernel, events))
    if _records_assignments(request):
        parts = session.get_provider_graph_assignment_info()
        placed = [(part.ep_name, node.op_type) for part in parts for node in part.get_nodes()]
    else:
        placed = _from_profile(kernels, request)
    nodes: dict[str, Counter[str]] = defaultdict(Counter)
    for provider, operator in placed:
        if operator not in _COPIES:
            nodes[provider][operator] += 1
    last_run = max((event["ts"] for event in events if event["name"] == "model_run"), default=0)
    spent: Counter[str] = Counter()
    for kernel in kernels:
        if kernel["ts"] >= last_run:
            spent[kernel["args"]["provider"]] += kernel["dur"]
    shares = {provider: time / spent.total() for provider, time in spent.items() if spent.total()}
    return Placement({provider: dict(counts) for provider, counts in nodes.items()}, shares, spent.total() or None)


def _from_profile(kernels: list[dict[str, Any]], request: SessionRequest) -> list[tuple[str, str]]:
    """List each node's provider. A compiled subgraph is credited with all that no other node accounts for."""
    distinct = {(event["name"], event["args"].get("node_index")): event["args"] for event in kernels}.values()
    placed = [(node["provider"], node["op_name"]) for node in distinct if node["op_name"] not in _COPIES]
    compiled = [node for node in placed if is_compiled(node[1]) and not _is_ort(request)]
    if not compiled:
        return placed
    unaccounted = _nodes_before_partitioning(request) - len(placed)
    return placed + [compiled[0]] * unaccounted


def _nodes_before_partitioning(request: SessionRequest) -> int:
    folded = request.scratch / "folded.onnx"
    settings = custom_ops.session_options()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    settings.optimized_model_filepath = str(folded)
    try:
        onnxruntime.InferenceSession(str(request.model), settings, providers=[CPU])
    except Exception:  # too large to save, or it has an operator that only the provider knows
        folded = request.model
    return sum(node.op_type != "Constant" for node in onnx.load(str(folded), load_external_data=False).graph.node)
