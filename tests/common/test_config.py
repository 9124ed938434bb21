import sys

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


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"a": 1,\n' + "/* " * 100_000, "line 2: this comment is never closed"),
        ('{"a": 1,\n\n' + '\\"' * 100_000, "line 3: this quote is never closed"),
        ('{"a": [/*\n*/' + "1, " * 100_000, "line 2: expecting value"),
        ('{"a": [' + "{}, " * 100_000 + "\n{} {}]}", "line 2: expecting ','"),
        ("[" * 100_000, "recursion"),
    ],
    ids=["comments", "quotes", "cut off", "comma", "nested"],
)
def test_a_large_broken_file_is_refused_without_the_slow_parser(tmp_path, monkeypatch, text, words):
    monkeypatch.setitem(sys.modules, "json5", None)
    (tmp_path / "f.json").write_text(text)
    with pytest.raises(UserError, match=words):
        read_json(tmp_path / "f.json")


def test_a_trailing_comma_goes_and_one_inside_text_stays(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "json5", None)
    (tmp_path / "f.json").write_text('["a,]", "it\'s /*", // last\n]')
    assert read_json(tmp_path / "f.json").value == ["a,]", "it's /*"]
