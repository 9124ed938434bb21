import os

import pytest

from modeltests.backends import build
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


def test_a_kept_hash_never_hides_a_changed_file(tmp_path, monkeypatch):
    monkeypatch.setattr(build, "_SETTLED_NS", 0)
    (library := tmp_path / "onnxruntime/capi/provider.so").parent.mkdir(parents=True)
    library.write_bytes(b"one")
    first, stamps = build.build_hash(library.parents[1], memo := tmp_path / "memo"), library.stat()
    assert [path.read_text() for path in memo.iterdir()] == [first]
    while library.stat().st_ctime_ns == stamps.st_ctime_ns:
        library.write_bytes(b"two")
    os.utime(library, ns=(stamps.st_atime_ns, stamps.st_mtime_ns))
    assert build.build_hash(library.parents[1], memo) == build.build_hash(library.parents[1]) != first
