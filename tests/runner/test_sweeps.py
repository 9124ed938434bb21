"""A result for each size of --dim and each stored shape, and the phases of a decoder."""

import shlex
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

import modeltests
from modeltests.backends.registry import TARGETS
from modeltests.backends.session import Mode
from modeltests.common.errors import UserError
from modeltests.debug.bisect.workflow import BAD, _judged
from modeltests.gate.comparison import compare_runs
from modeltests.gate.qualify import Qualification
from modeltests.history.posting import series_row
from modeltests.model_pair.options import settings_for
from modeltests.options.keywords import settings_from
from modeltests.options.settings import Settings
from modeltests.results.records import Environment, Status
from modeltests.runner.machine import Setup
from modeltests.runner.plan import Planner
from modeltests.runner.sweeps import MOST_SHAPES, other_shapes
from modeltests.suites.case import Case
from modeltests.suites.suite import Suite
from tests.accuracy.test_unusual_decoders import exported
from tests.support import decoders, models

NEGATE = "g (float[1,n] x) => (float[1,n] y) { y = Neg(x) }"
PAIRS_UP = "g (float[1,n] x) => (float[] y) <int64[2] s = {2, -1}> { y = Reshape(x, s) }"


def stored(folder, *lengths, sign=-1):
    rows = [np.arange(1, length + 1, dtype=np.float32)[None] for length in lengths]
    return models.write_case(folder, NEGATE, *(([x], [sign * x]) for x in rows))


def by_label(folder):
    return {result.label: result for result in modeltests.load(folder).results}


@pytest.mark.parametrize("given", ["n=128, 16", ["n=16", "n=128", "n=16"], {"n": [16, 128]}, {"n": "16,128"}])
def test_each_way_to_give_sizes_means_the_same(given):
    settings = settings_from({"dim": given})
    assert settings.combinations(["n", "m"]) == [{"n": 16}, {"n": 128}]
    assert settings_from({"dim": settings.arguments()[1::2]}).sizes == settings.sizes


def test_too_many_sizes_and_a_list_where_one_is_taken_are_refused():
    with pytest.raises(UserError, match="81 combinations"):
        settings_from({"dim": {"n": list(range(9)), "m": list(range(9))}})
    with pytest.raises(UserError, match="Repeat --dim"):
        settings_from({"dim": "n=2,m=3"})
    with pytest.raises(UserError, match="n=2,3: this command takes one size"):
        settings_for({"dim": "n=2,3", "no_config": True}, has_samples=False)


def test_of_many_stored_shapes_a_spread_is_timed(suite):
    stored(suite, 5, 5, *range(30, 10, -1))
    places = list(
        other_shapes(Case("s", "c", suite / "model.onnx", tuple(suite / f"test_data_set_{n}" for n in range(22))))
    )
    assert len(places) == MOST_SHAPES - 1 and (places[0], places[-1]) == (2, 21)


def test_each_size_and_stored_shape_has_its_result_its_rerun_and_its_point_on_a_chart(cli, suite):
    stored(suite / "data", 2, 2, 6)
    stored(suite / "wrong", 2, 6, sign=1)
    models.write_case(suite / "even", PAIRS_UP)
    models.good(suite / "fixed")
    command = "run", suite, "-e", "cpu", "-t", 2, "--dim", "n=4,7", "--diagnose-budget", 0
    done = cli(*command)
    results = by_label(cli.folder)
    assert {
        label: (each.status.value, each.timing and each.timing.input_shapes["x"][1]) for label, each in results.items()
    } == {
        "data": ("pass", 2),
        "data [test_data_set_2]": ("pass", 6),
        "data [n=4]": ("pass", 4),
        "data [n=7]": ("pass", 7),
        "even [n=4]": ("pass", 4),
        "even [n=7]": ("error", None),
        "fixed": ("pass", 4),
        "wrong": ("mismatch", None),
        "wrong [test_data_set_1]": ("skipped", None),
        "wrong [n=4]": ("pass", 4),
        "wrong [n=7]": ("pass", 7),
    }
    assert "data [test_data_set_2] was timed on x: [1, 6]" in done.out
    assert "it cannot take n=7" in results["even [n=7]"].message
    assert "--dim" not in results["wrong"].reproduce
    rerun = cli(program=shlex.split(results["even [n=7]"].reproduce))
    assert rerun.code == 1 and "it cannot take n=7" in rerun.out
    page = (cli.folder / "report.html").read_text()
    assert page.count("<figure>") == 2 and "cpu, n 7: " in page
    assert "11 reused" in cli(*command, "--resume").out
    assert "even [n=7]" in cli("list", suite, "-e", "cpu", "--dim", "n=4,7").out
    typo = cli("run", suite, "-e", "cpu", "--dim", "m=4")
    assert typo.code == 2 and "Choose from: n." in typo.err


def test_a_decoders_phases_flow_like_other_results_and_one_failure_is_one(cli, suite):
    decoders.genai_decoder(suite / "decoder")
    done = cli("run", suite, "-e", "cpu", "-t", 2, "--dim", "sequence_length=4,12")
    run, results = modeltests.load(cli.folder), by_label(cli.folder)
    assert done.code == 0 and list(results) == [
        f"decoder [sequence_length={length}{phase}]" for length in (4, 12) for phase in ("", ", prefill", ", decode")
    ]
    decode = results["decoder [sequence_length=12, decode]"]
    assert decode.timing.input_shapes["input_ids"] == [1, 12] and not decode.outputs
    for text in (done.out, *((cli.folder / name).read_text() for name in ("report.html", "summary.md"))):
        assert "ms to the first token" in text and "tokens a second" in text
    assert len({each.get("name") for each in ElementTree.parse(cli.folder / "junit.xml").iter("testcase")}) == 6
    assert len({series_row(each, Environment(), "main")["id"] for each in run.results}) == 6

    def against_it(change):
        new = replace(run, results=[changed for each in run.results if (changed := change(each))])
        return Qualification(run, new, compare_runs(run, new, str))

    def worse(change):
        return [each.case for each in against_it(change).comparison.changes if each.effect == "worse"]

    def failing(result):
        return replace(result, status=Status.SKIPPED if result.phase else Status.MISMATCH, timing=None)

    def slow_decoding(result):
        latency = replace(result.timing.latency_ms, median=1e6, median_low=1e6, median_high=1e6)
        return replace(result, timing=replace(result.timing, latency_ms=latency)) if result is last else result

    last = run.results[-1]
    assert worse(failing) == ["decoder [sequence_length=4]", "decoder [sequence_length=12]"]
    assert not worse(lambda result: None if result.phase else replace(result, timing=None))  # --mode validate
    assert worse(lambda result: None if result is last else result) == [decode.label]
    slower = against_it(slow_decoding)
    assert _judged(slower, "good", None, slowdown=True, phase="decode").verdict == BAD
    assert _judged(slower, "good", None, slowdown=True, phase="prefill").verdict != BAD


def test_more_sizes_and_more_stored_shapes_are_not_worse(cli, suite):
    models.write_case(suite / "drawn", NEGATE)
    for name, sizes, count in (("base", "n=16", 10), ("new", "n=16,32", 12)):
        stored(cli.home / name / "data", *range(1, count + 1))
        cli("run", suite, "-e", "cpu", "-t", 2, "--dim", sizes, "-o", f"{name}-sizes")
        cli("run", cli.home / name, "-e", "cpu", "-t", 2, "-o", f"{name}-shapes")
    for kind in ("sizes", "shapes"):
        base, new = (modeltests.load(cli.home / f"{name}-{kind}") for name in ("base", "new"))
        assert {each.label for each in base.results} - {each.label for each in new.results}
        found = compare_runs(base, new, str)
        assert found.timings_compared and "vanished" not in {each.kind for each in found.changes}


def test_bundle_packs_a_failure_that_lacks_the_dim_of_the_project_file(cli, suite):
    models.off_by(suite / "bad", 1)
    cli.validate(suite, "--diagnose-budget", 0)
    (project := cli.home / "sizes.toml").write_text("dim = {n = [16, 128]}")
    done = cli("bundle", cli.folder, "--config", project, "-o", "bad.zip")
    assert done.code == 0 and (cli.home / "bad.zip").is_file(), done.text


def test_a_dim_of_the_project_file_may_be_for_models_that_are_not_selected(cli):
    (project := cli.home / "sizes.toml").write_text('dim = ["seq=16"]')
    assert cli("list", "builtin", "--config", project, "-k", "text-decoder").code == 0
    assert cli("list", "builtin", "--dim", "seq=16", "-k", "text-decoder").code == 2


def test_a_result_that_is_timed_later_is_named_by_its_timing_mode_even_if_it_fails(suite):
    case = Case("s", "c", models.good(suite) / "model.onnx")
    settings = Settings(timed=False, timed_later=True, timing_mode=Mode.DEVICE)
    planner = Planner([Setup(TARGETS["cuda"], Environment(), None, False)], settings.policy(), settings)
    ((pair,),) = planner.plan([Suite("s", [case])])
    assert pair.variant["timing_mode"] == "device"


def test_a_prompt_that_would_go_to_an_unconverted_file_is_not_timed_as_fp16(tmp_path):
    split = exported(tmp_path / "split") / "decoder_with_past_model.onnx"
    targets = [TARGETS["cuda"], TARGETS["cuda-fp16"]]
    settings, suite = Settings(targets=targets), Suite("s", [Case("s", "split", split)])
    planner = Planner([Setup(each, Environment(), None, False) for each in targets], settings.policy(), settings)
    pairs = planner.with_files(*planner.plan([suite]), suite.cases[0])
    phases = [(pair.setup.target.name, pair.phase) for pair in pairs if pair.phase]
    assert phases == [("cuda", "prefill"), ("cuda", "decode"), ("cuda-fp16", "decode")]
