import json
import re
import shlex

from hypothesis import given
from hypothesis import strategies as st

from modeltests.common.ci_commands import as_plain_text, shell_line

PIECES = ["#", "##", "vso", "VSO", "[", ":", "::", "error", " ", "\u00a0", "\n", "\r", "\\", "'", '"', "##[", "##vso["]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


def is_obeyed(output):
    return any(re.search(r"(?i)##(vso)?\[|^\s*::", line) for line in re.split("[\r\n]", output))


@given(st.lists(TEXTS, max_size=5))
def test_no_command_is_left_however_the_output_is_split(chunks):
    printed = b""
    for chunk in chunks:
        printed += as_plain_text(chunk.encode(), printed[-64:])
    assert not is_obeyed(printed.decode())


@given(st.dictionaries(TEXTS, st.lists(TEXTS, max_size=2), max_size=2), st.booleans())
def test_json_keeps_its_values(value, ascii_only):
    assert json.loads(as_plain_text(json.dumps(value, indent=1, ensure_ascii=ascii_only).encode())) == value


@given(st.lists(TEXTS, max_size=3))
def test_a_shell_line_keeps_its_words_once_printed(words):
    assert shlex.split(as_plain_text(shell_line(["run", *words]).encode()).decode()) == ["run", *words]


def test_the_runtimes_own_messages_are_left_alone():
    message = b"model.cc:9 onnxruntime::common::Status std::vector<T>::at::x [::1] ## Heading"
    assert as_plain_text(message) == message
