"""A program that reads and clears the history through the names of a release."""

from modeltests.history.findings import accept as store_accepted

from modeltests.history.database import open_history, writing
from modeltests.history.reading import History
from modeltests.reports.changes import render_findings
from modeltests.reports.html.dashboard import COMMIT_URL, Site
from modeltests.workflows.history import accept, find_changes
from tests.history.test_gate import nights


def test_slowdowns_are_found_worded_accepted_and_drawn(tmp_path):
    db = str(tmp_path / "history.db")
    nights(db, range(24), lambda day: {"a": 10 if day < 8 else 15, "b": 3 if day < 16 else 5})
    found, judged = find_changes(db, 0.02, None)
    assert render_findings(found, judged).endswith("2 open slowdowns in 2 series.")
    assert accept(db, found, [found[0].id], "known") == found[:1]
    with open_history(db) as engine, writing(engine) as connection:
        store_accepted(connection, found[1:], "known")
        history = History(connection, 0.02)
        site = Site(tmp_path, history.runs, COMMIT_URL)
        for model in history.models():
            site.add_model(model)
    found, _ = find_changes(db, 0.02, None)
    assert [each.state for each in found] == ["accepted"] * 2
    assert site.finish(found) == 2 and "0 worse, 2 not worse" in (tmp_path / "index.html").read_text()
