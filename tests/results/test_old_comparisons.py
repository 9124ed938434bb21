"""A comparison that an earlier release stored is read without the secrets that it quotes."""

from modeltests.results.changes import LATENCY, Change, Comparison, Effect
from modeltests.results.folder import ResultFolder
from modeltests.results.run import Run

HARMLESS = "1 to 2 ms; changed: CUDA 12.8 to 13.0, OMP_NUM_THREADS 16 to 32, ORT_FEED_PAT "


def test_quoted_secrets_are_hidden_once_and_the_rest_stays(tmp_path):
    change = Change(
        LATENCY, Effect.WORSE, "", "net", "cpu", f"{HARMLESS}secret, one to secret2, ORT_KEY none to secret3"
    )
    folder = ResultFolder(tmp_path)
    folder.write(Run(baseline=Comparison([], [], 1, 0, [change], unchanged=[change])))
    folder.write(read := folder.read())
    assert "secret" not in (tmp_path / "results.json").read_text() and folder.read() == read
    text = read.baseline.changes[0].text
    assert text.startswith(f"{HARMLESS}hidden:") and ", ORT_KEY none to hidden:" in text
