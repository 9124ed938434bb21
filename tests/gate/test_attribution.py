from modeltests.backends.ort.node_times import node_times
from modeltests.backends.session import NodeTime, NodeTimes
from modeltests.gate.attribution import attribute
from modeltests.reports.changes import remarks

CPU, CUDA, TENSORRT = (f"{name}ExecutionProvider" for name in ("CPU", "CUDA", "Tensorrt"))
MODEL = {"Conv": 1, "Relu": 1, "Resize": 1, "Softmax": 1}


def side(*nodes, outside=0.0):
    found = [NodeTime(operator.lower(), operator, rest[0] if rest else CUDA, ms) for operator, ms, *rest in nodes]
    return NodeTimes(found, sum(node.ms for node in found) + outside, MODEL)


def test_what_grew_most_comes_first_and_what_grew_in_one_round_only_is_left_out():
    base = side(("Conv", 10), ("Softmax", 1), ("Resize", 1))
    rounds = [[base, side(("Conv", conv), ("Softmax", 5), ("Resize", 2))] for conv in (30, 9, 10)]
    found = attribute(rounds, 1.5)
    assert [(each.operator, each.base_ms, each.new_ms) for each in found.operators] == [
        ("Softmax", 1, 5),
        ("Resize", 1, 2),
    ]
    assert ([each.node for each in found.nodes], remarks(found)) == (["softmax", "resize"], [])


def test_one_stalled_round_blames_no_operator():
    rounds = [[side(("Conv", 1)), side(("Conv", ms), outside=1)] for ms in (1.01, 20, 1.02)]
    assert not attribute(rounds, 2).operators


def test_nodes_that_moved_or_are_no_longer_fused_are_named():
    base = side(("FusedConv", 2), ("Resize", 1))
    found = attribute([[base, side(("Conv", 2), ("Relu", 1), ("Resize", 5, CPU), ("MemcpyToHost", 1))]], 3)
    assert remarks(found) == [
        "Moved from CUDA to CPU: 1 Resize node (resize).",
        "No longer fused: 1 Conv node (conv).",
        "No longer fused: 1 Relu node (relu).",
        "Only the base ran 1 FusedConv node (2.00 ms).",
    ]


def test_it_says_what_it_cannot_see():
    found = attribute(
        [[side(("TRTKernel_g_1_0", 2, TENSORRT)), side(("TRTKernel_g_7_0", 3, TENSORRT), ("Resize", 2))]], 2.5
    )
    assert [each.operator for each in found.operators] == ["Resize", "Tensorrt engine"]
    assert (
        remarks(found)[0].startswith("Moved from Tensorrt to CUDA") and "inside a Tensorrt engine" in remarks(found)[1]
    )
    found = attribute([[side(("Conv", 2)), side(("Conv", 2.1), outside=1.9)]], 2)
    assert not found.operators and "only 5% of the slowdown" in found.notes[0]
    base, new = (side(*((operator, ms) for operator in MODEL)) for ms in (1, 2))
    assert "most operators grew alike" in attribute([[base, new]], 2).notes[0]


def test_a_loop_counts_its_own_time_and_its_body_every_pass_and_cold_runs_do_not_count():
    def kernel(name, start, length):
        return {
            "cat": "Node",
            "name": f"{name}_kernel_time",
            "ts": start,
            "dur": length,
            "args": {"op_name": name, "provider": CPU},
        }

    events = []
    for number, scale in enumerate([9, 9, 9, 1, 1]):
        start = number * 100_000
        events += [kernel("Neg", start + offset, 1000 * scale) for offset in (100, 100 + 2000 * scale)]
        events += [kernel("Loop", start, 5000 * scale), {"name": "model_run", "ts": start, "dur": 6000 * scale}]
    nodes, run_ms = node_times(events)
    assert ({node.name: node.ms for node in nodes}, run_ms) == ({"Loop": 3, "Neg": 2}, 6)
