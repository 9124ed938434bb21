"""The config.txt beside a model."""

from tests.support import models

TIGHT = "per_sample_tolerance: 1e-7\nrelative_per_sample_tolerance: 0\n"


def test_it_is_read_in_any_letter_case_and_two_that_disagree_are_refused(cli, suite):
    for name, files in {"upper": {"CONFIG.TXT": TIGHT}, "two": {"Config.txt": "", "config.txt": TIGHT}}.items():
        for file, text in files.items():
            (models.off_by(suite / name, 1e-4) / file).write_text(text)
    models.off_by(suite / "plain", 1e-4)
    done = cli.validate(suite)
    assert done.statuses == {"plain": "pass", "upper": "mismatch", "two": "error"}
    assert "Keep one" in done.result("two")["message"]


def test_a_recorded_copy_keeps_it(cli, suite):
    (models.good(suite / "net") / "Config.txt").write_text(TIGHT)
    assert cli("record", suite, "-e", "cpu", "-o", "copy").code == 0
    assert cli.validate("copy").result("net")["outputs"][0]["atol"] == 1e-7
    (cli.home / "copy/net/config.txt").write_text("per_sample_tolerance: 0.5")
    assert "differs from" in cli("record", suite, "-e", "cpu", "-o", "copy").err
