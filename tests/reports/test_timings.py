"""How far the report says that each timing can be trusted, and which targets it compares."""

from dataclasses import replace

import pytest

from modeltests.reports import speed
from modeltests.reports.speed import speed_up
from tests.support import runs
from tests.support.browser import DESKTOP, PHONE

pytestmark = pytest.mark.xdist_group("report")
X = "\N{MULTIPLICATION SIGN}"
both_widths = pytest.mark.parametrize("viewport", [DESKTOP, PHONE], ids=["desktop", "phone"])


def timings(page, model):
    """The visible text of a model's timings."""
    return " ".join(page.locator("#latency tbody", has_text=model).inner_text().split())


def console(run):
    return "\n".join(speed.sections(list(zip(run.names(), run.results, strict=True))))


@both_widths
def test_a_timing_shows_its_interval_samples_mode_shapes_and_why_it_is_unstable(report, h100, viewport):
    with report(h100, viewport=viewport) as page:
        text = timings(page, "resnet50")
        assert f"input.1: 1{X}3{X}224{X}224" in text
        assert "cpu 12.2 11.1 to 13.2 ±14% 15.0 17.8 123 end-to-end" in text
        assert "cuda 1.45 1.43 to 1.46 ±3.0% 1.51 1.65 364 device" in text
        assert text.count("unstable") == 1 and "unstable the median is known only to 8.7%." in text


@both_widths
def test_targets_that_were_timed_alike_are_compared_and_a_tie_is_not_called(report, h100, viewport):
    with report(h100, viewport=viewport) as page:
        assert f"1.21{X} (1.17 to 1.25{X}) against cuda" in timings(page, "super-resolution")
        assert f"0.709{X} (" in timings(page, "quantised")
        assert "device too close to call (0." in timings(page, "squeezenet")
        assert "Not compared: timed in end-to-end mode, and cuda in device mode." in timings(page, "resnet50")


def test_a_disturbance_has_its_size_and_turns_a_speed_up_into_a_tie(report):
    busy = {"others_cpu_share": 0.6, "unstable": ["other work took 60% of the CPUs"]}
    results = [runs.result("calm", 13), runs.result("busy", 13, timing=busy)]
    with report(runs.run(*results, *(runs.result(case, 10, "cuda-fp16") for case in ("calm", "busy")))) as page:
        assert f"1.30{X}" in timings(page, "calm") and "too close to call" in timings(page, "busy")
        assert "60% of the CPUs. That could have added up to 60%." in timings(page, "busy")


def test_the_order_of_two_targets_does_not_decide_what_is_a_tie():
    slow, fast = (runs.result("net", ms, timing={"virtual_cpu": True, "unstable": ["busy"]}).timing for ms in (30, 10))
    there, back = speed_up(fast, slow), speed_up(slow, fast)
    assert (there.value, there.low, there.high) == pytest.approx((1 / back.value, 1 / back.high, 1 / back.low))
    assert not there.tie and not back.tie


@pytest.mark.parametrize(
    ("ms", "timing", "tf32", "printed", "shown"),
    [
        (5, {}, True, "+50.0% (+47.", f"2.00{X} (1."),
        (10.07, {}, True, "too close to call (-6.", "too close to call (0.94"),
        (5, {"mode": "device"}, True, "not compared: timed in device mode", "Not compared: timed in device mode"),
        (5, {"input_shapes": {"x": []}}, True, "other input shapes", "other input shapes than cuda. Inputs: x: scalar"),
        (5, {}, False, "not compared: TF32 was off", "Not compared: TF32 was off, unlike on cuda."),
    ],
)
def test_the_console_and_the_page_agree(report, ms, timing, tf32, printed, shown):
    run = runs.run(
        replace(runs.result("net", 10), variant={"tf32": True}),
        replace(runs.result("net", ms, "tensorrt", timing=timing), variant={"tf32": tf32}),
    )
    assert printed in console(run)
    with report(run) as page:
        assert shown in timings(page, "net")
