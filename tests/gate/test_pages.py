"""The pages of both kinds of `qualify`, in one tab of Chromium, and what they tell a reader to do next."""

from dataclasses import replace

import pytest

from modeltests.gate.comparison import compare_runs
from modeltests.gate.files import as_text, next_steps, write_verdict
from modeltests.gate.qualify import Qualification
from modeltests.model_pair import text
from modeltests.model_pair.files import write_models
from modeltests.model_pair.records import DifferingSample, Metric, ModelQualification, ModelSide, Requirement, Span
from modeltests.model_pair.repair.records import Repair, Search, Trial
from modeltests.reports import changes
from modeltests.reports.html.report import render
from modeltests.results.records import Status
from tests.support.browser import DESKTOP, PHONE, assert_legible, chromium, contrast, opened
from tests.support.runs import result, run

RERUN, REPAIR = "modeltests qualify models -k '<b>net'", "modeltests qualify --repair 'a <b>.onnx'"
TRIALS = [Trial([f"n{n}" for n in range(count)], 3, 0.1, {"kl_divergence": 0.5 / (1 + count)}) for count in (0, 2, 9)]


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    (blank := tmp_path_factory.mktemp("tab") / "blank.html").touch()
    with chromium() as browser, opened(browser, blank) as page:
        yield page


def show(tab, folder):
    """Open the page, and check it at both widths and in both colour schemes."""
    tab.goto((folder / "qualify.html").as_uri())
    for viewport, scheme in ((PHONE, "dark"), (DESKTOP, "light")):
        tab.set_viewport_size(viewport)
        tab.emulate_media(color_scheme=scheme)
        assert_legible(tab)
        assert contrast(tab, ".status") >= 4.5


def widths(tab, selector):
    return [float(each.get_attribute("width").removesuffix("%")) for each in tab.query_selector_all(selector)]


def two_builds(base, new):
    before, after = run(*base), run(*new, day=1)
    return Qualification(before, after, compare_runs(before, after, lambda each: each.onnxruntime))


def decoding(size, ms):
    timed = result("decoder", ms, timing={"throughput_per_s": 1000 / ms})
    return replace(timed, variant={"phase": "decode", "dims": {"sequence_length": size}}, outputs=[])


def two_decoders(**changed):
    found = ModelQualification(
        ModelSide("fp32.onnx", "cpu", "1.32.0", phases_ms={"prefill": 40, "decode": 10}),
        ModelSide("int4.onnx", "cpu", "1.32.0", phases_ms={"prefill": 80, "decode": 5}),
        "book.txt",
        samples=50,
        metrics={"kl_divergence": Metric(0.5, 0.4, 0.6, 50), "base_perplexity": Metric(9, 8, 10, 50)},
        requirements=[Requirement("kl_divergence", "<=", 0.2, False), Requirement("perplexity", "<=", 9)],
        differing=[DifferingSample("window 3", 0.9, "1 differs", [Span("<s> long" * 30, False), Span("<i>", True)])],
    )
    return replace(found, **changed)


def test_two_builds_show_what_to_do_and_both_speeds_at_each_size(tab, tmp_path):
    failed = result("<b>net", status=Status.CRASH, reproduce=RERUN)
    vague = result("vague", 10, reference="cpu", reference_from_base=True)
    base = [result("<b>net"), result("vague"), decoding(8, 10), decoding(64, 10)]
    found = two_builds(base, [failed, vague, decoding(8, 10), decoding(64, 20)])
    write_verdict(found, tmp_path)
    show(tab, tmp_path)
    assert tab.inner_text("h1") == "✕ NO-GO" and tab.inner_text("#next pre") == RERUN
    assert "undecided" in tab.inner_text("#changes .status.warn")
    assert "sequence_length=64" in tab.inner_text("#speed figcaption")
    assert widths(tab, "#speed rect") == [100, 50, 100, 100]
    rows = [" ".join(each.split()[1:]) for each in tab.locator("#sizes tbody tr").all_inner_texts()]
    assert rows == ["cuda, base 100 100", "cuda, new 100 50.0"] and tab.locator("#sizes polyline").count() == 2
    assert RERUN in as_text(found) and "What to do next" in (tmp_path / "summary.md").read_text()
    assert "the base build's CPU provider" in tab.inner_text("#proofs") and "all 2 timings" in as_text(found)
    (tmp_path / "new").mkdir()
    (tmp_path / "new/report.html").write_bytes(render(found.new, tmp_path))
    tab.click("#changes a")
    assert "crash <b>net on cuda" in tab.inner_text("details:target summary")


@pytest.mark.parametrize(
    ("new", "said", "unsaid"),
    [
        (result("a", 20), "--min-effect", "explain"),
        (result("a", status=Status.MISMATCH), "explain", "--min-effect"),
        (result("a", 11, timing={"unstable": ["noise"]}), "--max-rounds", "Keep the base"),
    ],
)
def test_the_steps_for_two_builds_fit_what_changed(new, said, unsaid):
    steps = " ".join(next_steps(two_builds([result("a", 10)], [new])))
    assert said in steps and unsaid not in steps
    assert not next_steps(two_builds([result("a", 10)], [result("a", 10)]))


def test_changes_that_are_left_out_are_where_the_text_says(tab, tmp_path):
    found = two_builds([result(f"m{n}") for n in range(130)], [])
    write_verdict(found, tmp_path)
    assert "30 more are in qualify.html." in as_text(found)
    assert "100 more are in qualify.html." in (tmp_path / "summary.md").read_text()
    assert "30 more are in the output of --json." in changes.render(found.comparison)
    tab.goto((tmp_path / "qualify.html").as_uri())
    assert tab.locator("#changes tbody tr:visible").count() == 130


def test_a_no_go_on_a_text_shows_its_advice_phases_and_passages(tab, tmp_path):
    write_models(two_decoders(search=Search(8, 12, TRIALS, TRIALS[2]), repair_command=REPAIR), tmp_path)
    show(tab, tmp_path)
    assert tab.inner_text(".status.warn") == "? undecided" and tab.inner_text("#passages mark") == "<i>"
    assert widths(tab, "#speed rect") == [50, 100, 50, 100] and "200 tokens a second" in tab.inner_text("header")
    assert f"sh\n{REPAIR}\n`" in (tmp_path / "summary.md").read_text()
    assert "and 3 more in qualify.json" in tab.inner_text("main") and "n8" in (tmp_path / "qualify.json").read_text()
    for key in ("Tab", "Tab", "Enter"):
        tab.keyboard.press(key)
    assert tab.evaluate("getSelection().toString()").strip() == REPAIR


def test_a_repair_that_restores_no_product_still_spreads_over_its_plot(tab, tmp_path):
    holds = [Requirement("kl_divergence", "<=", 0.2, True)]
    repair = Repair("out.onnx", True, "it is written")
    write_models(two_decoders(requirements=holds, search=Search(8, 12, TRIALS, TRIALS[1]), repair=repair), tmp_path)
    show(tab, tmp_path)
    spots = [each.bounding_box() for each in tab.query_selector_all(".chart circle")]
    limit = tab.query_selector(".chart .limit").bounding_box()["y"]
    assert spots[0]["x"] + 100 < spots[1]["x"] < spots[2]["x"] - 100 and spots[0]["y"] < limit < spots[1]["y"]
    assert all(text in tab.text_content(".chart") for text in ("chosen", "100% of the nodes", "25%"))
    assert not tab.query_selector("#next")


@pytest.mark.parametrize(
    ("changed", "said"),
    [
        ({}, "modeltests explain"),
        ({"requirements": [], "failures": ["it crashed"]}, "modeltests explain"),
        ({"requirements": [Requirement("decode_speedup", ">=", 3, False)]}, "too slow"),
        ({"repair": Repair("out.onnx", outcome="nothing was written")}, "require less"),
        ({"new": ModelSide("a.onnx", "cpu", "", build="new/python")}, "Keep the base build"),
    ],
)
def test_every_no_go_by_metrics_has_a_next_step(changed, said):
    found = two_decoders(**changed)
    (step,) = text.next_steps(found)
    assert said in step and step in text.render(found)
