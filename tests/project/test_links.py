"""Every relative link in the manual leads to a file, and to a heading in it."""

import re

import pytest

from tests.support.command import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def broken_links(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / (name or page.name)
        if not linked.exists() or (anchor and anchor not in anchors(linked)):
            yield name, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    assert list(broken_links(page)) == []


def test_a_missing_file_or_heading_is_caught(tmp_path):
    (page := tmp_path / "page.md").write_text("# A `title`\n[good](#a-title), [bad](page.md#other), [bad](gone.md)")
    assert list(broken_links(page)) == [("page.md", "other"), ("gone.md", "")]
