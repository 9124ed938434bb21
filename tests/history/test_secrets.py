"""No secret reaches the history, its dashboard or a comparison, even from what an earlier release stored."""

import json
import sqlite3

import pytest

from modeltests.common.errors import UserError
from modeltests.gate.comparison import compare_runs
from modeltests.history.dashboard import COMMIT_URL
from modeltests.history.database import PASSWORD_VARIABLE, open_history, shown_address
from modeltests.history.workflow import review, write_dashboard
from modeltests.reports import changes
from modeltests.reports.wording import describe
from modeltests.results.folder import ResultFolder
from modeltests.runner.merge import merge_folders
from tests.history.test_database import rows
from tests.support.command import ROOT
from tests.support.runs import commit, result, run, stored

SECRET = "hunter2"
VARIABLES = {"ORT_FEED_PAT": SECRET, "OMP_NUM_THREADS": "16"}


def content(*paths):
    files = (file for path in paths for file in [path, *path.rglob("*")] if file.is_file())
    return b"".join(file.read_bytes() for file in files).decode(errors="replace")


def test_a_post_and_its_dashboard_keep_only_what_is_harmless(cli):
    stored(cli.folder, run(result("a", 1), variables=VARIABLES))
    build = "https://ci.example.com/results?buildId=7"
    flags = ["-u", f"{build}&token={SECRET}", "--note", f"log=https://ci.example.com/log?sig={SECRET}"]
    assert cli("post", "result", "--db", "h.db", *flags).code == 0
    write_dashboard(str(cli.home / "h.db"), 0.02, cli.home / "site", f"https://me:{SECRET}@example.com/{{commit}}")
    site, database = content(cli.home / "site"), content(cli.home / "h.db")
    assert SECRET not in site + database and '"OMP_NUM_THREADS": "16"' in database
    assert f'href="{build}"' in site and f'href="https://example.com/{commit(0)}"' in site


def test_the_address_in_a_pages_command_has_no_password(monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, SECRET)
    for user in ("ci", f"ci:{SECRET}"):
        address = f"mariadb://{user}@db.invalid:3307/perf?password={SECRET}&ssl_ca=ca.pem&ssl_verify_cert=true"
        assert shown_address(address) == "mysql://ci@db.invalid:3307/perf?ssl_ca=ca.pem&ssl_verify_cert=true"


def test_version_3_opens_whole_but_for_its_secrets(tmp_path):
    sqlite3.connect(path := tmp_path / "old.db").executescript((ROOT / "tests/samples/history-3.sql").read_text())
    assert SECRET in content(path)
    write_dashboard(db := str(path), 0.02, tmp_path / "site", COMMIT_URL)
    assert SECRET not in content(tmp_path) and review(db, 0.02, None).counts == {"undecided": 1}
    assert [row["url"] for row in rows(db, "modeltests_runs")] == [
        f"https://ci.example.com/results?buildId={day}" for day in (0, 1)
    ]
    assert [row["ratio"] for row in rows(db, "modeltests_roundings")] == [0.5, 0.5]
    first, second = (json.loads(row["facts"])["variables"] for row in rows(db, "modeltests_environments"))
    assert first["ORT_FEED_PAT"] != second["ORT_FEED_PAT"] and first["OMP_NUM_THREADS"] == "16"


def test_a_comparison_and_a_merge_hide_what_older_results_hold(tmp_path):
    old = run(result("a", 1), variables=VARIABLES)
    text = changes.render(compare_runs(old, run(result("a", 10)), describe))
    assert "ORT_FEED_PAT hidden:" in text and "OMP_NUM_THREADS 16 to none" in text and SECRET not in text
    merge_folders([stored(tmp_path / "old", old)], ResultFolder(tmp_path / "whole"))
    assert "ORT_FEED_PAT" in content(tmp_path / "whole/report.html") and SECRET not in content(tmp_path / "whole")


@pytest.mark.parametrize(
    "address",
    [
        f"mysql:/ci:{SECRET}@db.invalid/perf",
        f"mysql//ci:{SECRET}@db.invalid/perf",
        f"ci:{SECRET}@db.invalid/perf",
        f"ci:a/{SECRET}@db.invalid/perf",
        "mysql:db.invalid/perf",
        "ci@db.invalid/perf",
    ],
)
def test_a_mistyped_url_is_no_file(tmp_path, monkeypatch, address):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match="mysql://USER@HOST") as error, open_history(address, create=True):
        pass
    assert error.value.exit_code == 2 and SECRET not in str(error.value) and not list(tmp_path.iterdir())


def test_a_file_may_lie_in_a_folder_with_an_at_sign(tmp_path):
    with open_history(str(path := tmp_path / "job@2/history.db"), create=True):
        assert path.exists()
