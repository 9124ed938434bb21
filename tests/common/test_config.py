import sys

import pytest

from modeltests.common.config import read_json
from modeltests.common.errors import UserError
from modeltests.rules.decide import SHIPPED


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


@pytest.mark.parametrize(
    "text",
    ['{"a": 1,\n/* ', '{"a": "open', '{"a": [1, ', "[" * 100_000],
    ids=["comment", "quote", "cut off", "nested"],
)
def test_a_broken_file_is_refused(tmp_path, text):
    (tmp_path / "f.json").write_text(text)
    with pytest.raises(UserError, match="It is not JSON"):
        read_json(tmp_path / "f.json")


def test_a_large_file_never_reaches_the_slow_parser_and_nor_does_a_shipped_one(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "json5", None)
    assert all(read_json(path).entries()["rules"].items() for path in SHIPPED)
    (path := tmp_path / "f.json").write_text(text := "[" + "1, " * 400_000 + "\n1]")
    assert len(read_json(path).value) == 400_001
    path.write_text(text.replace("\n", "\n// the last\n"))
    with pytest.raises(UserError, match=r"line 2 .*over 1 MB must be plain JSON"):
        read_json(path)


def test_a_trailing_comma_goes_and_one_inside_text_stays(tmp_path):
    (tmp_path / "f.json").write_text('["a,]", "it\'s /*", // last\n]')
    assert read_json(tmp_path / "f.json").value == ["a,]", "it's /*"]
