import pytest

from modeltests.backends.build import build_hash

FILES = ["__init__.py", "capi/__init__.py", "capi/libonnxruntime_providers_cuda.so"]


@pytest.mark.parametrize("changed", FILES)
def test_any_change_to_the_runtimes_code_changes_its_hash(tmp_path, changed):
    (tmp_path / "capi").mkdir()
    for name in FILES:
        (tmp_path / name).write_text("before")
    before = build_hash(tmp_path)
    (tmp_path / changed).write_text("after")
    assert build_hash(tmp_path) != before
