"""The value of a variable that is not known to be harmless reaches no file and no output."""

import json
import zipfile

from tests.support import models
from tests.support.faults import plant

SECRETS = {
    "ORT_FEED_PAT": "hunter2-pat",
    "ORT_STORAGE_CONNECTION_STRING": "AccountName=a;AccountKey=hunter2",
    "ORT_TENSORRT_CACHE_PATH": "https://example.com/cache?sig=hunter2",
}
TALKATIVE = """
    class Session(Base):
        def run(self, *arguments):
            if not self.is_probe:
                print(os.environ["ORT_FEED_PAT"], flush=True)
                raise RuntimeError("cannot open " + os.environ["ORT_STORAGE_CONNECTION_STRING"])
            return super().run(*arguments)
"""


def test_no_secret_is_stored_shown_or_bundled(cli, suite, tmp_path):
    env = SECRETS | {"OMP_NUM_THREADS": "16"} | plant(tmp_path / "fault", TALKATIVE)
    done = cli.validate(models.good(suite), env=env)
    assert "cannot open <hidden>" in done.result("suite")["message"] and "hunter2" not in done.text
    assert not [path for path in cli.folder.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]
    (environment,) = (stored := done.data)["environments"].values()
    assert environment["variables"]["OMP_NUM_THREADS"] == "16"

    environment["variables"] |= SECRETS  # as an older release stored them
    (cli.folder / "results.json").write_text(json.dumps(stored))
    assert cli("bundle", cli.folder).code == 0
    with zipfile.ZipFile(cli.home / "bundle.zip") as zipped:
        packed = b"".join(map(zipped.read, zipped.namelist()))
    assert b"hunter2" not in packed and b"hidden:" not in packed and b"OMP_NUM_THREADS" in packed
