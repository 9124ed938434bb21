import pytest

from modeltests.common.config import read_json
from modeltests.common.errors import UserError


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ['{"Atol": "1e-3", "case": "é"}', '// c:\\x\r\n{atol: .001, /* */ "case": "é",}\r\n'])
def test_the_ways_people_write_json_read_alike(tmp_path, text, encoding):
    (tmp_path / "f.json").write_bytes(text.encode(encoding))
    fields = read_json(tmp_path / "f.json").fields(["atol", "case"])
    assert (fields["atol"].number(), fields["case"].name()) == (0.001, "é")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'{"a": 1, "a": 2}', "appears twice"),
        (b'{"a": 1, "a": 2,}', "appears twice"),
        (b'{"a": 1, "A": 2}', "appears twice"),
        (b'{\n"a": 1\n"b": 2}', "line 3"),
        (b'{\n"a": "models\\mnist"}', "line 2: .*stray backslash"),
        (b'{\n"a": "caf\xe9"}', "line 2: .*UTF-8"),
        (b"", "not JSON"),
    ],
)
def test_anything_ambiguous_is_refused(tmp_path, content, words):
    (tmp_path / "f.json").write_bytes(content)
    with pytest.raises(UserError, match=rf"f\.json: .*{words}"):
        read_json(tmp_path / "f.json").fields(["a", "b"])
