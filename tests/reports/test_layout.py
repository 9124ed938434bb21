"""The layout that all pages share, and the check that their tests rely on."""

import pytest

from modeltests.reports.html.pages import page as render
from tests.support.browser import PHONE, assert_legible, opened

pytestmark = pytest.mark.xdist_group("report")
CELLS = '<td data-label="p99" class="number">1234567890' * 9


@pytest.fixture(scope="module")
def blank(browser, tmp_path_factory):
    path = tmp_path_factory.mktemp("layout") / "blank.html"
    path.write_bytes(render("base.html"))
    with opened(browser, path, viewport=PHONE) as page:
        yield page


def test_on_a_phone_a_row_is_a_card_with_labelled_cells(blank):
    markup = f'<section><table class="stack"><tr><th>{"long" * 40}{CELLS}</table></section>'
    blank.evaluate("markup => document.body.innerHTML = markup", markup)
    assert_legible(blank)
    assert blank.eval_on_selector("td", "cell => getComputedStyle(cell, '::before').content") == '"p99"'


@pytest.mark.parametrize(
    ("markup", "fault"),
    [
        (f"<table><tr>{CELLS}</table>", "px wide"),
        (f'<div class="scroll"><table><tr>{CELLS}</table></div>', "overflows its div"),
        ('<svg width="800" viewBox="0 0 800 50"><text y="20">shrunk</text></svg>', "is drawn at 5"),
        ('<svg><text x="9" y="20" text-anchor="end">1234</text></svg>', "overflows its svg"),
    ],
)
def test_the_check_finds_what_cannot_be_read(blank, markup, fault):
    blank.evaluate("markup => document.body.innerHTML = markup", markup)
    with pytest.raises(AssertionError, match=fault):
        assert_legible(blank)
